//! What a file says of itself at its top: its uid, its class, or how it was imported.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::bytes::Bytes;
use super::survey::{has_ending, if_open};
use crate::error::Result;

pub const TEXT_RESOURCES: &str = "tscn tres";
/// Godot gives many kinds of binary resource an ending of their own.
pub const BINARY_RESOURCES: &str = "scn res material mesh multimesh meshlib anim theme stylebox \
                                    fontdata shape tex occ lmbake translation";
/// Their uids are in a `.uid` file beside them, and every editor knows them.
pub const CODE: &str = "gd gdshader gdshaderinc gdextension";
/// How much of a file is read.
const TOP: u64 = 64 << 10;

pub fn may_declare(path: &str) -> bool {
    [TEXT_RESOURCES, BINARY_RESOURCES, "gd cs uid import"].iter().any(|it| has_ending(path, it))
}

/// Nothing if Godot cannot open the file either.
pub fn top(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if_open(File::open(path).and_then(|file| file.take(TOP).read_to_end(&mut bytes)), path)?;
    Ok(bytes)
}

pub fn top_text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&top(path)?).0.into())
}

/// An asset's `.import` file; empty if it has none.
pub fn record(root: &Path, asset: &str) -> Result<Vec<u8>> {
    let path = root.join(format!("{asset}.import"));
    Ok(if_open(std::fs::read(&path), &path)?.unwrap_or_default())
}

/// The number that `uid://…` spells, in Godot's digits: a to y, and then 0 to 8.
pub fn uid(text: &str) -> Option<u64> {
    let digits = text.trim().strip_prefix("uid://").filter(|it| !it.is_empty())?;
    let number = digits.bytes().try_fold(0_u64, |number, digit| {
        let value = match digit {
            b'a'..=b'z' => digit - b'a',
            b'0'..=b'9' => digit - b'0' + 25,
            _ => return None,
        };
        Some(number.wrapping_mul(34).wrapping_add(value.into()))
    });
    Some(number? & (u64::MAX >> 1))
}

/// A field in the first line of a scene or a resource.
pub fn header_field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let header = text.lines().map(str::trim).find(|line| line.starts_with('['))?;
    header.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

/// The value of the first line that is `key=value`, as it is written.
pub fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim()))
}

/// The same, for a string that has nothing to escape.
pub fn word<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    value(text, key).map(|it| it.trim_matches('"'))
}

pub fn binary_uid(top: &[u8]) -> Option<u64> {
    const HAS_UID: u32 = 2;
    let (mut bytes, mut unpacked) = (Bytes(top), Vec::new());
    match bytes.take(4)? {
        b"RSRC" => {}
        b"RSCC" => {
            let (_mode, block, total) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
            // The packed size of each block. The header is in the first.
            bytes.take((total.checked_div(block)? as usize + 1).checked_mul(4)?)?;
            let first = ruzstd::decoding::StreamingDecoder::new(bytes.0).ok()?;
            first.take(TOP).read_to_end(&mut unpacked).ok()?;
            bytes = Bytes(&unpacked);
        }
        _ => return None,
    }
    // Its byte order, precision and versions; its type; and an offset.
    let _ = (bytes.take(20)?, bytes.counted()?, bytes.u64()?);
    let (flags, uid) = (bytes.u32()?, bytes.u64()?);
    (flags & HAS_UID != 0 && uid != u64::MAX).then_some(uid)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Class {
    pub name: String,
    /// Unless it takes Godot to work that out.
    pub base: Option<String>,
}

pub fn gdscript_class(script: &str) -> Option<Class> {
    let code = without_strings_and_comments(script);
    let is_outer = |line: &&str| !line.starts_with([' ', '\t']) && !line.contains("class ");
    let lines = code.lines().filter(is_outer);
    let words = Vec::from_iter(lines.flat_map(|it| it.split([' ', '\t', ';', ':', ')'])));
    let after =
        |keyword| words.iter().skip_while(|it| **it != keyword).skip(1).find(|it| !it.is_empty());
    let is_name = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let name = after("class_name").copied().filter(is_name)?;
    let base = after("extends").map_or(Some("RefCounted"), |it| Some(*it).filter(is_name));
    Some(Class { name: name.into(), base: base.map(Into::into) })
}

/// Godot requires that it is named as its file is.
pub fn csharp_class(path: &str, script: &str) -> Option<Class> {
    let is_marked = |line: &str| line.trim_start().starts_with('[') && line.contains("GlobalClass");
    let name = Path::new(path).file_stem()?.to_str()?.into();
    script.lines().any(is_marked).then_some(Class { name, base: None })
}

/// Each string leaves one quotation mark.
fn without_strings_and_comments(mut script: &str) -> String {
    let mut code = String::new();
    while let Some(at) = script.find(['#', '"', '\'']) {
        code.push_str(&script[..at]);
        script = &script[at..];
        let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|it| script.starts_with(it));
        let Some(quote) = quote else {
            script = script.find('\n').map_or("", |end| &script[end..]);
            continue;
        };
        code.push('"');
        let mut inside = script[quote.len()..].chars();
        while !inside.as_str().starts_with(quote)
            && let Some(next) = inside.next()
        {
            if next == '\\' {
                inside.next();
            }
        }
        script = inside.as_str().strip_prefix(quote).unwrap_or_default();
    }
    code + script
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_read_from_code_only() {
        for (script, expected) in [
            ("extends Node # no class_name here", None),
            ("var hint := \"give a \\\" class_name here\"", None),
            ("const T := \"\"\"\nclass_name Template\n\"\"\"", None),
            ("# it's\nclass_name A\r\nextends Node\r\n", Some(("A", Some("Node")))),
            ("@icon(\"#.svg\") @tool extends Node class_name B", Some(("B", Some("Node")))),
            ("class_name A\nclass Inner extends Node:\n\tpass", Some(("A", Some("RefCounted")))),
            ("class_name A extends \"b.gd\"", Some(("A", None))),
            ("class_name A extends B.Inner", Some(("A", None))),
        ] {
            let class = gdscript_class(script);
            let found = class.as_ref().map(|it| (it.name.as_str(), it.base.as_deref()));
            assert_eq!(found, expected, "{script}");
        }
    }

    #[test]
    fn a_compressed_resource_has_a_uid_too() {
        use ruzstd::encoding::{CompressionLevel, compress_to_vec};
        let header = [&[0; 32][..], &2_u32.to_le_bytes(), &77_u64.to_le_bytes()].concat();
        let block = compress_to_vec(&header[..], CompressionLevel::Uncompressed);
        let sizes = [2, 4096, header.len() as u32, block.len() as u32].map(u32::to_le_bytes);
        assert_eq!(
            binary_uid(&[b"RSCC", sizes.as_flattened(), &block, b"RSCC"].concat()),
            Some(77)
        );
    }

    #[test]
    fn a_damaged_header_has_no_uid() {
        for top in [&b"RSRC\0\0"[..], b"RSCC\0\0\0\0\0\0\0\0\0\0\0\0", b"", b"text"] {
            assert_eq!(binary_uid(top), None);
        }
        assert_eq!((uid("uid://b0\n"), uid("uid://<invalid>")), (Some(34 + 25), None));
    }
}
