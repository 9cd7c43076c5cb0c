@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Groups what is drawn in the 2D and 3D worlds into the figures that a player would name.
##
## A sprite or a mesh belongs to the body that it is in, or to the scripted or instanced node
## that it stands on. One of those with parts elsewhere, such as a level, only holds actors.

## The lower, the sooner it is listed. The ground is not listed.
enum Rank { PRESSED, MOVING, SCRIPTED, SCENERY, GROUND }

const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const Listeners := preload("listeners.gd")


class GmcpActor:
	var node: Node
	## In the node's viewport.
	var rect: Rect2
	var rank: Rank


## The actors that are on screen in and under [param node], which has [param inner] below it.
static func group(node: Node, inner: Array[GmcpActor], is_scene: bool) -> Array[GmcpActor]:
	var rank := _rank(node)
	var is_body := node is CollisionObject2D or node is CollisionObject3D
	var own: Variant = null if node is Label3D else Boxes.drawn(node)
	if own != null and not Appearance.is_seen_at(node, own):
		own = null
	var is_drawn := own != null
	var apart: Array[GmcpActor] = []
	var parts := inner.filter(func(it: GmcpActor) -> bool: return it.rank > Rank.MOVING)
	var is_figure := is_body or is_drawn or rank < Rank.SCENERY
	if is_figure and not is_scene and (is_body or parts.all(_stands_on.bind(node))):
		apart = inner.filter(func(it: GmcpActor) -> bool: return it.rank <= Rank.MOVING)
		for part: GmcpActor in parts:
			own = Boxes.merged(own, part.rect)
			rank = mini(rank, part.rank) as Rank
	else:
		apart = inner
	if (
		own == null
		and (rank == Rank.PRESSED or rank == Rank.MOVING and Appearance.is_visible(node))
	):
		own = Boxes.place(node)
	if own != null and Boxes.on_screen(node, own) != null:
		var actor := GmcpActor.new()
		actor.node = node
		actor.rect = own
		actor.rank = rank
		apart.push_front(actor)
	return apart


static func _rank(node: Node) -> Rank:
	if node is TileMapLayer:
		return Rank.GROUND
	if node is TouchScreenButton or Listeners.has_handler(node):
		return Rank.PRESSED
	var is_static := node is StaticBody2D or node is StaticBody3D
	if (node is PhysicsBody2D or node is PhysicsBody3D) and not is_static:
		return Rank.MOVING
	return Rank.SCRIPTED if node.get_script() or node.scene_file_path else Rank.SCENERY


static func _stands_on(part: GmcpActor, node: Node) -> bool:
	if part.node.get_viewport() != node.get_viewport() or part.rank == Rank.GROUND:
		return false
	var reach := part.rect.size[part.rect.size.max_axis_index()] / 2.0
	return part.rect.grow(reach).has_point(Boxes.origin(node).position)
