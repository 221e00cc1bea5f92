package vectors

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Join returns the one answer that the parts' answers amount to: the first one's fields, all of the
// vectors in order, and the sum of the usage. Packed vectors become numbers again, or else base64.
func Join(parts []json.RawMessage, asBase64 bool) json.RawMessage {
	size, parsed, usages := 0, make([]gjson.Result, len(parts)), make([]gjson.Result, len(parts))
	for i, part := range parts {
		parsed[i] = gjson.ParseBytes(part)
		size, usages[i] = size+len(part), parsed[i].Get("usage")
	}
	if !asBase64 {
		size = size * 5 / 2
	}
	return appendObject(make([]byte, 0, size), parsed[0], func(out []byte, key, value gjson.Result) []byte {
		switch key.Str {
		case "data":
			return appendData(append(out, `"data":`...), parsed, asBase64)
		case "usage":
			return appendSum(append(out, `"usage":`...), usages)
		default:
			return appendMember(out, key, value)
		}
	})
}

func appendData(out []byte, parts []gjson.Result, asBase64 bool) []byte {
	out = append(out, '[')
	next := 0
	for _, part := range parts {
		for _, item := range inOrder(part.Get("data").Array()) {
			out = appendObject(out, item, func(out []byte, key, value gjson.Result) []byte {
				switch {
				case key.Str == "index":
					return out
				case key.Str == packedKey && asBase64:
					return append(append(out, `"embedding":`...), value.Raw...)
				case key.Str == packedKey:
					return appendUnpacked(append(out, `"embedding":`...), value.Str)
				default:
					return appendMember(out, key, value)
				}
			})
			// Some providers leave out an index of 0, so it is written whether or not there was one.
			out = append(strconv.AppendInt(append(out[:len(out)-1], `,"index":`...), int64(next), 10), "},"...)
			next++
		}
	}
	return closeWith(out, ']')
}

func inOrder(items []gjson.Result) []gjson.Result {
	slices.SortStableFunc(items, func(a, b gjson.Result) int { return cmp.Compare(a.Get("index").Int(), b.Get("index").Int()) })
	return items
}

// appendSum adds up numbers, also within objects. Of anything else it takes the first.
func appendSum(out []byte, values []gjson.Result) []byte {
	switch first := values[0]; {
	case first.Type == gjson.Number:
		var sum float64
		for _, value := range values {
			sum += value.Num
		}
		return strconv.AppendFloat(out, sum, 'f', -1, 64)
	case first.IsObject():
		return appendObject(out, first, func(out []byte, key, _ gjson.Result) []byte {
			members := make([]gjson.Result, len(values))
			for i, value := range values {
				members[i] = value.Get(gjson.Escape(key.Str))
			}
			return appendSum(append(append(out, key.Raw...), ':'), members)
		})
	default:
		return append(out, first.Raw...)
	}
}

// Shape returns how many vectors a packed answer has, and how many floats the first one has.
func Shape(answer json.RawMessage) (count, dimensions int) {
	for _, item := range gjson.GetBytes(answer, "data").ForEach {
		if count++; count > 1 {
			continue
		}
		vector := item.Get("embedding")
		floats, _ := base64.StdEncoding.DecodeString(cmp.Or(item.Get(packedKey).Str, vector.Str))
		dimensions = max(len(floats)/4, len(vector.Array()))
	}
	return count, dimensions
}
