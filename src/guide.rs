//! What an agent is taught: the server's instructions, `gmcp guide`, and a skill file.

/// The same over MCP and on the command line.
const LOOP: &str = r#"If a game has `snapshot` and `act`, play it in a loop:
1. `snapshot` is the screen as text: what can be read or pressed, each with a ref such as e3,
   then the actors and the input actions. It needs no display, and costs far less than a picture
   or the tree.
2. `act` sends inputs, runs for `frames` or `until` a condition, and reports, in one call. The
   game then stands still while you think.
   {"inputs":[{"click":{"ref":"e3"}}],"until":{"text":"Level 1"},"snapshot":true}
   {"inputs":[{"action":"ui_right"}],"frames":30,"snapshot":"changes",
    "report":[{"name":"Player","properties":["position"]}]}
3. Read the report, and act again. Give one act as many inputs as you can foresee, and let
   `until` wait: do not poll."#;

const ERRORS: &str = "BUSY and TIMEOUT mean that nothing ran: try again. OUTCOME_UNKNOWN means \
that the command may have run: look before you repeat it. After LEASE_LOST or INSTANCE_GONE, read \
the game's state afresh.";

/// Some clients cut these at 2,048 characters.
pub fn instructions() -> String {
    format!(
        "Drives running games and game editors, which other agents and tests may be using too. \
         Call game_connect first (with kind \"editor\" to change scenes; with display \"virtual\" \
         for screenshots without a desktop), then game_command or game_read. commands_list with a \
         command's name as `filter` describes its arguments.\n\n{LOOP}\n\n\
         Single commands need no lease. Call lease_acquire before steps that must not be \
         interleaved with another client's (read then write, or several edits), and lease_release \
         right after, since others wait meanwhile. {ERRORS}"
    )
}

pub fn page() -> String {
    format!(
        r#"# Driving a game with gmcp

gmcp drives running games and game editors, which other agents and tests may be using too.
Choose a name that no other agent uses, and give it as `--as NAME` where this page does, or as
GMCP_HOLDER. That name keeps its instance, its scene and its lease while you think.

    gmcp ls                              # what is running, and who holds it
    gmcp run --detach                    # start the project's game, unless it runs
    gmcp commands --as NAME              # what it offers
    gmcp commands --as NAME act          # one command in full, with an example
    gmcp call --as NAME COMMAND key=value key='{{"json":1}}'

## The loop

{LOOP}

    gmcp call --as NAME --text snapshot
    gmcp call --as NAME --text act inputs='[{{"click":{{"ref":"e3"}}}}]' frames=10 snapshot=true

`--text` prints a snapshot as lines, and not as a JSON string. Notes on stderr tell of the
game's errors, and of an old build.

## After an edit

    gmcp restart --as NAME               # loads your edits, and keeps the saves
    gmcp logs                            # the game's output, also after a crash

## Keeping what you did

    gmcp replay last --as pytest         # your play as a test; exact if you ran the game
                                         # with `gmcp run --detach --clock stepped --seed 1`

## Pictures

    gmcp run --detach --display virtual  # it draws without a desktop; stop a headless one first
    gmcp call --as NAME screenshot --image shot.png

## The editor

    gmcp run --detach --kind editor      # this takes --display virtual too
    gmcp call --as NAME --kind editor scene_open file_path=SCENE

Later commands go to the instance that you used last, until you select another with `--kind` or
`-i`.

## Taking turns

After a command that changes a game, it is yours until you have been silent for 2 minutes, or
another client has waited that long. An editor passes on within seconds. For steps that must not
be interleaved with another client's, take a lease. Release whatever you have when you are done,
since others wait meanwhile.

    gmcp lease acquire --as NAME
    gmcp lease release --as NAME

{ERRORS}"#
    )
}

/// It only points to the page, and so never goes out of date.
pub const SKILL: &str = "\
---
name: gmcp
description: Runs, plays and inspects this project's game or its editor with the gmcp command \
line. Use it to see what is on screen, send input, check a change in the running game, or edit \
scenes.
---

Run `gmcp guide` and follow it. It is one page, and fits the gmcp that is installed.
";
