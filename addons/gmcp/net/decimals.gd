@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Reads a decimal number as the nearest double. Godot's own reading rounds several times, and
## drops all digits after the first 18, even if those are zeros.

## No halfway point between two doubles has this many digits.
const MAX_DIGITS := 800
## Of the power of ten. Beyond it every number is infinite, or zero.
const MAX_MAGNITUDE := 330
## More bits than a double keeps, and fewer than an int has.
const BITS := 58
## The smallest double is 2 to the -1074, and rounding needs two more bits.
const MAX_SHIFT := 1076
const LIMB_DIGITS := 9
const LIMB := 1_000_000_000


## [param text] is a number of JSON.
static func to_float(text: String) -> float:
	if text.begins_with("-"):
		return -to_float(text.substr(1))
	var parts := text.to_lower().split("e")
	var digits := parts[0].replace(".", "").lstrip("0")
	var exponent := int(clampf(parts[1].to_float(), -LIMB, LIMB)) if parts.size() > 1 else 0
	if "." in parts[0]:
		exponent -= parts[0].get_slice(".", 1).length()
	var magnitude := digits.length() + exponent
	if digits.is_empty() or magnitude < -MAX_MAGNITUDE:
		return 0.0
	if magnitude > MAX_MAGNITUDE:
		return INF
	digits = digits.rstrip("0")
	if digits.length() > MAX_DIGITS:
		digits = digits.left(MAX_DIGITS) + "1"
	return _nearest(digits, magnitude)


## To 0.[param digits] times ten to the [param magnitude].
static func _nearest(digits: String, magnitude: int) -> float:
	var logarithm := log(("0." + digits.left(LIMB_DIGITS)).to_float()) + magnitude * log(10.0)
	var shift := mini(BITS - floori(logarithm / log(2.0)), MAX_SHIFT)
	# The number times 2 to the shift, exactly. To halve is to take 5 times a tenth.
	var product := _times(digits, 2, shift) if shift > 0 else _times(digits, 5, -shift)
	var point := product.length() - digits.length() + magnitude + mini(shift, 0)
	if point <= 0:
		return 0.0
	var whole := product.left(point).rpad(point, "0").to_int()
	# The last bit stands for the fraction, so that only a true tie rounds as one.
	if product.rstrip("0").length() > point:
		whole |= 1
	# The smallest doubles have fewer than 53 bits.
	if whole < 1 << 55:
		whole = (whole + 1 + ((whole >> 2) & 1)) & ~3
	return float(whole) * pow(2.0, -BITS) * pow(2.0, BITS - shift)


## The digits of that integer times [param base] to the [param power].
static func _times(digits: String, base: int, power: int) -> String:
	var limbs := PackedInt64Array()
	for end in range(digits.length(), 0, -LIMB_DIGITS):
		limbs.append(digits.left(end).right(LIMB_DIGITS).to_int())
	# As much at a time as stays below a limb.
	var step := 29 if base == 2 else 12
	for left in range(power, 0, -step):
		var factor := base ** mini(left, step)
		var carry := 0
		for i in limbs.size():
			carry += limbs[i] * factor
			limbs[i] = carry % LIMB
			@warning_ignore("integer_division")
			carry = carry / LIMB
		if carry > 0:
			limbs.append(carry)
	var text := ""
	for limb in limbs:
		text = str(limb).lpad(LIMB_DIGITS, "0") + text
	return text.lstrip("0")
