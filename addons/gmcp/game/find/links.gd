@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The links of a RichTextLabel, which tells only whether there is one at a point.
##
## So its lines are scanned for where links are. What they read is taken from its BBCode or, for
## text that a script has appended, measured from its font.

const URL := r"(?s)\[url(?:[ =][^\]]*)?\](.*?)(?:\[/url\]|$)"
const TAG := r"\[/?[a-z_]+(?:[ =][^\]]*)?\]"
## In pixels, less than a letter's width.
const STEP := 3.0
const MEASURED_WITHIN := 5.0


class GmcpLink:
	## Its first character and the one after its last. Negative if what it reads is unknown.
	var start: int
	var end: int
	var text := ""
	## Its part of the first line that shows, in the label. Empty if it is scrolled away.
	var rect: Rect2


## None, unless the game listens for them.
static func of(label: RichTextLabel) -> Array[GmcpLink]:
	if not label.has_connections("meta_clicked") or not label.is_finished():
		return []
	var text := _characters(label)
	var written := _written(label, text)
	var measured: Array[GmcpLink] = []
	for line in label.get_line_count() if label.is_visible_in_tree() else 0:
		var runs := _runs(label, line)
		var span := label.get_line_range(line)
		var here := written.filter(
			func(link: GmcpLink) -> bool: return link.start < span.y and link.end > span.x
		)
		for i in runs.size():
			if here.size() == runs.size():
				here[i].rect = here[i].rect if here[i].rect.has_area() else runs[i]
			elif here.size() > runs.size():
				_share(label, text, span, runs[i], here)
			else:
				_add_measured(measured, _measure(label, text, span, runs[i]), text)
	var others := measured.map(func(link: GmcpLink) -> int: return link.start)
	return written.filter(func(link: GmcpLink) -> bool: return link.start not in others) + measured


static func scroll_to(label: RichTextLabel, start: int) -> void:
	for line in label.get_line_count():
		if start < label.get_line_range(line).y:
			label.scroll_to_line(line)
			return


## The text as the label counts it, which is without the tabs that stand for its indents.
static func _characters(label: RichTextLabel) -> String:
	var text := label.get_parsed_text()
	return text.replace("\t", "") if text.length() > label.get_total_character_count() else text


static func _written(label: RichTextLabel, text: String) -> Array[GmcpLink]:
	var links: Array[GmcpLink] = []
	var source := label.atr(label.text) if label.bbcode_enabled else ""
	var tags := RegEx.create_from_string(TAG)
	for found in RegEx.create_from_string(URL).search_all(source):
		var link := GmcpLink.new()
		link.text = _plain(found.get_string(1), tags)
		# The same words may also be there outside the link.
		var expected := _plain(source.left(found.get_start()), tags).length()
		var after := text.find(link.text, expected)
		var before := text.rfind(link.text, expected)
		var is_after := before < 0 or (after >= 0 and after - expected < expected - before)
		link.start = after if is_after else before
		link.end = link.start + link.text.length()
		if link.text and link.start >= 0:
			links.append(link)
	return links


static func _plain(source: String, tags: RegEx) -> String:
	var marked := source.replace("[lb]", "\uE000").replace("[rb]", "\uE001")
	return tags.sub(marked, "", true).replace("\uE000", "[").replace("\uE001", "]")


## The stretches of a line that are links, if it is in view.
static func _runs(label: RichTextLabel, line: int) -> Array[Rect2]:
	var style := label.get_theme_stylebox("normal")
	var top := label.get_line_offset(line)
	var is_last := line == label.get_line_count() - 1
	var bottom: float = label.get_content_height() if is_last else label.get_line_offset(line + 1)
	var height := bottom - top
	var spare := maxf(label.size.y - style.get_minimum_size().y - label.get_content_height(), 0.0)
	top += style.get_offset().y - label.get_v_scroll_bar().value
	top += spare * [0.0, 0.5, 1.0, 0.0][label.vertical_alignment]
	var middle := top + height / 2.0
	var runs: Array[Rect2] = []
	if middle < 0.0 or middle >= label.size.y:
		return runs
	var was_link := false
	for step in int(label.size.x / STEP):
		var shape := label.get_cursor_shape(Vector2((step + 0.5) * STEP, middle))
		var is_link := shape == Control.CURSOR_POINTING_HAND
		if is_link and was_link:
			runs[-1].size.x += STEP
		elif is_link:
			runs.append(Rect2(step * STEP, top, STEP, height))
		was_link = is_link
	return runs


## For links that touch, and so make one run.
static func _share(
	label: RichTextLabel, text: String, span: Vector2i, run: Rect2, links: Array
) -> void:
	var edges := _edges(label, text, span)
	var left := _left(label, edges[-1], label.horizontal_alignment)
	for link: GmcpLink in links:
		var from := edges[clampi(link.start - span.x, 0, edges.size() - 1)]
		var to := edges[clampi(link.end - span.x, 0, edges.size() - 1)]
		var rect := Rect2(left + from, run.position.y, to - from, run.size.y)
		if not link.rect.has_area() and run.grow(MEASURED_WITHIN).encloses(rect):
			link.rect = rect


## The run gets a text only if whole words fit it, as a tag may have changed the font.
static func _measure(label: RichTextLabel, text: String, span: Vector2i, run: Rect2) -> GmcpLink:
	var link := GmcpLink.new()
	link.rect = run
	link.start = -1 - span.x * 10_000 - int(run.position.x)
	link.end = link.start
	var edges := _edges(label, text, span)
	var alignments := [HORIZONTAL_ALIGNMENT_CENTER, HORIZONTAL_ALIGNMENT_RIGHT]
	for alignment: HorizontalAlignment in [label.horizontal_alignment] + alignments:
		var left := _left(label, edges[-1], alignment)
		var start := _word_edge(text, span.x, edges, run.position.x - left)
		var end := _word_edge(text, span.x, edges, run.end.x - left)
		if start >= 0 and end > start:
			link.start = start
			link.end = end
			link.text = text.substr(start, end - start)
			break
	return link


## A link that wraps is measured once on each line.
static func _add_measured(links: Array[GmcpLink], link: GmcpLink, text: String) -> void:
	var last: GmcpLink = links.back() if links else null
	if last and last.text and link.text and last.rect.position.y < link.rect.position.y:
		if text.substr(last.end, maxi(link.start - last.end, 0)) in ["", " "]:
			last.end = link.end
			last.text = text.substr(last.start, last.end - last.start)
			return
	links.append(link)


## How far into its line each character begins, and at last the line's width.
static func _edges(label: RichTextLabel, text: String, span: Vector2i) -> PackedFloat32Array:
	var font := label.get_theme_font("normal_font")
	var size := label.get_theme_font_size("normal_font_size")
	var line := text.substr(span.x, span.y - span.x).strip_edges(false, true)
	var edges := PackedFloat32Array()
	for count in line.length() + 1:
		edges.append(font.get_string_size(line.left(count), HORIZONTAL_ALIGNMENT_LEFT, -1, size).x)
	return edges


static func _left(label: RichTextLabel, width: float, alignment: HorizontalAlignment) -> float:
	var style := label.get_theme_stylebox("normal")
	var bar := label.get_v_scroll_bar()
	var spare := label.size.x - style.get_minimum_size().x - width
	spare -= bar.size.x if bar.visible else 0.0
	return style.get_offset().x + spare * [0.0, 0.5, 1.0, 0.0][alignment]


## The character nearest to [param x] that is not in the middle of a word, or -1 if none is near.
static func _word_edge(text: String, first: int, edges: PackedFloat32Array, x: float) -> int:
	var best := -1
	var least := MEASURED_WITHIN
	for i in edges.size():
		var pair := text.substr(first + i - 1, 2) if i > 0 and i < edges.size() - 1 else " "
		var is_in_word := ("_" + pair).is_valid_ascii_identifier()
		if not is_in_word and absf(edges[i] - x) < least:
			least = absf(edges[i] - x)
			best = first + i
	return best
