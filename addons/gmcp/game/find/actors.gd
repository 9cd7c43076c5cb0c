@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Groups what is drawn in the 2D and 3D worlds into the figures that a player would name.
##
## A sprite or a mesh belongs to the body that it is in, or to the scripted or instanced node
## that it stands on. One of those with parts elsewhere, such as a level, only holds actors.

## The lower, the sooner it is listed. The ground is not listed.
enum GmcpRank { PRESSED, MOVING, SCRIPTED, SCENERY, GROUND }

const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const Listeners := preload("listeners.gd")


class GmcpActor:
	var node: Node
	## In the node's viewport.
	var rect: Rect2
	var rank: GmcpRank
	## One of its nodes that draws.
	var look: Node

	func _init(own: Node, seen: Rect2, kind: GmcpRank) -> void:
		node = own
		look = own
		rect = seen
		rank = kind


## The actors that are on screen in and under [param node], which has [param inner] below it.
static func group(node: Node, inner: Array[GmcpActor], is_scene: bool) -> Array[GmcpActor]:
	var rank := _rank(node)
	var actor: GmcpActor = null if node is Label3D else _drawn(node, rank)
	var is_body := node is CollisionObject2D or node is CollisionObject3D
	var parts := inner.filter(_is_part.bind(node))
	var is_figure := actor or rank < GmcpRank.SCENERY
	if is_scene or not (is_body or (is_figure and parts.all(_stands_on.bind(node)))):
		return _with(actor, inner)
	# A rectangle of colour may stand in for a sprite.
	for child in node.get_children():
		var is_picture := child is ColorRect or child is TextureRect or child is Panel
		var part: GmcpActor = (
			_drawn(child, GmcpRank.SCENERY) if is_picture and child.get("visible") else null
		)
		if part and _stands_on(part, node):
			parts.append(part)
	for part: GmcpActor in parts:
		actor = actor if actor else GmcpActor.new(node, part.rect, rank)
		actor.rect = actor.rect.merge(part.rect)
		actor.rank = mini(actor.rank, part.rank) as GmcpRank
		actor.look = part.look
	if actor == null and rank <= GmcpRank.MOVING and Appearance.is_visible(node):
		actor = GmcpActor.new(node, Boxes.place(node), rank)
	return _with(actor, inner.filter(func(it: GmcpActor) -> bool: return not _is_part(it, node)))


static func _with(actor: GmcpActor, others: Array[GmcpActor]) -> Array[GmcpActor]:
	if actor:
		others.push_front(actor)
	return others


## Null unless the node itself draws something that shows.
static func _drawn(node: Node, rank: GmcpRank) -> GmcpActor:
	var rect: Variant = Boxes.drawn(node)
	var is_seen := rect != null and Appearance.is_seen_at(node, rect)
	return GmcpActor.new(node, rect, rank) if is_seen else null


## What can be pressed or moves by itself stays an actor of its own.
static func _is_part(actor: GmcpActor, of: Node) -> bool:
	return actor.rank > GmcpRank.MOVING and Boxes.goes_with(actor.node, of)


static func _rank(node: Node) -> GmcpRank:
	if node is TileMapLayer:
		return GmcpRank.GROUND
	if node is TouchScreenButton or Listeners.has_handler(node):
		return GmcpRank.PRESSED
	var is_static := node is StaticBody2D or node is StaticBody3D
	if (node is PhysicsBody2D or node is PhysicsBody3D) and not is_static:
		return GmcpRank.MOVING
	return GmcpRank.SCRIPTED if node.get_script() or node.scene_file_path else GmcpRank.SCENERY


static func _stands_on(part: GmcpActor, node: Node) -> bool:
	if not Boxes.goes_with(part.node, node) or part.rank == GmcpRank.GROUND:
		return false
	var reach := part.rect.size[part.rect.size.max_axis_index()] / 2.0
	return part.rect.grow(reach).has_point(Boxes.origin(node).position)
