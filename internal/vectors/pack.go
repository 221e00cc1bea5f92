// Package vectors splits an embeddings request into parts, packs their answers for history, and joins
// them again. It is pure.
package vectors

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// packedKey stands in for "embedding" where [Pack] has written it, as base64 of little-endian float32.
// A provider's own base64 keeps its key, since it need not be floats.
const packedKey = "packed"

// Pack returns an answer whose vectors take about a third of the room. What is not a list of numbers stays.
func Pack(answer json.RawMessage) json.RawMessage {
	return appendObject(nil, gjson.ParseBytes(answer), func(out []byte, key, data gjson.Result) []byte {
		if key.Str != "data" || !data.IsArray() {
			return appendMember(out, key, data)
		}
		out = append(out, `"data":[`...)
		for _, item := range data.ForEach {
			out = append(appendObject(out, item, appendPacked), ',')
		}
		return closeWith(out, ']')
	})
}

func appendPacked(out []byte, key, value gjson.Result) []byte {
	if key.Str != "embedding" || !value.IsArray() {
		return appendMember(out, key, value)
	}
	floats := make([]byte, 0, len(value.Raw)/2)
	for text := range strings.SplitSeq(value.Raw[1:len(value.Raw)-1], ",") {
		f, err := strconv.ParseFloat(text, 32)
		if err != nil {
			return appendMember(out, key, value)
		}
		floats = binary.LittleEndian.AppendUint32(floats, math.Float32bits(float32(f)))
	}
	return append(base64.StdEncoding.AppendEncode(append(out, `"`+packedKey+`":"`...), floats), '"')
}

func appendUnpacked(out []byte, packed string) []byte {
	floats, _ := base64.StdEncoding.DecodeString(packed) // Pack wrote it
	out = append(out, '[')
	for ; len(floats) >= 4; floats = floats[4:] {
		out = append(strconv.AppendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(floats))), 'g', -1, 32), ',')
	}
	return closeWith(out, ']')
}

// appendObject copies an object, with each member as member writes it, which may be not at all.
func appendObject(out []byte, object gjson.Result, member func(out []byte, key, value gjson.Result) []byte) []byte {
	out = append(out, '{')
	for key, value := range object.ForEach {
		before := len(out)
		if out = member(out, key, value); len(out) > before {
			out = append(out, ',')
		}
	}
	return closeWith(out, '}')
}

func appendMember(out []byte, key, value gjson.Result) []byte {
	return append(append(append(out, key.Raw...), ':'), value.Raw...)
}

// closeWith ends an object or a list whose members are each followed by a comma.
func closeWith(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}
