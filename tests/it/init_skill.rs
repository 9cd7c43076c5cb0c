//! `gmcp init skill`.

use crate::support::*;

#[test]
fn each_client_gets_a_skill_that_points_to_the_guide() {
    let sandbox = Sandbox::new();
    for (client, file) in [
        ("claude", ".claude/skills/gmcp/SKILL.md"),
        ("cursor", ".cursor/skills/gmcp/SKILL.md"),
        ("vscode", ".github/skills/gmcp/SKILL.md"),
        ("codex", ".agents/skills/gmcp/SKILL.md"),
        ("gemini", ".gemini/skills/gmcp/SKILL.md"),
        ("lich", ".lich/skills/gmcp.md"),
    ] {
        assert_eq!(sandbox.json(&format!("init skill --client {client}"))["changed"], true);
        let skill = std::fs::read_to_string(sandbox.path(&format!("work/{file}"))).unwrap();
        assert!(
            skill.starts_with("---\nname: gmcp\ndescription: ") && skill.contains("`gmcp guide`")
        );
    }
    sandbox.gmcp("init skill --client claude --project missing").fails(2, &["not a folder"]);
}

#[test]
fn a_skill_that_the_user_has_edited_is_overwritten_only_by_force() {
    let (sandbox, file) = (Sandbox::new(), "work/.claude/skills/gmcp/SKILL.md");
    let read = || std::fs::read_to_string(sandbox.path(file)).unwrap();
    sandbox.gmcp("init skill --client claude").ok();
    let skill = read();
    sandbox.write(file, format!("\u{feff}{}", skill.replace('\n', "\r\n")));
    assert_eq!(sandbox.json("init skill --client claude")["changed"], false);
    sandbox.write(file, format!("{skill}Start in level 2.\n"));
    sandbox.gmcp("init skill --client claude").fails(2, &["left as it is", "--force"]);
    assert!(read().ends_with("level 2.\n"));
    sandbox.gmcp("init skill --client claude --force").ok();
    assert_eq!(read(), skill);
}
