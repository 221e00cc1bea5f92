package dialect

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// object is a JSON object that keeps the order and the spelling of its fields,
// so that a view changes no byte that it need not.
type object []field

type field struct {
	name  string
	value gjson.Result
}

// parse returns no fields for anything but an object.
func parse(raw string) (o object) {
	if parsed := gjson.Parse(raw); parsed.IsObject() {
		for name, value := range parsed.ForEach {
			o = append(o, field{name.Str, value})
		}
	}
	return o
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(f field) bool { return f.name == name })
}

func (o object) get(name string) gjson.Result {
	if i := o.index(name); i >= 0 {
		return o[i].value
	}
	return gjson.Result{}
}

func (o *object) setRaw(name, raw string) {
	if i := o.index(name); i >= 0 {
		(*o)[i].value = gjson.Parse(raw)
	} else {
		*o = append(*o, field{name, gjson.Parse(raw)})
	}
}

func (o *object) setText(name, text string) {
	if old := o.get(name); old.Type != gjson.String || old.Str != text {
		o.setRaw(name, quote(text))
	}
}

func (o *object) remove(unwanted func(field) bool) { *o = slices.DeleteFunc(*o, unwanted) }

func (o object) String() string {
	members := make([]string, len(o))
	for i, f := range o {
		members[i] = quote(f.name) + ":" + f.value.Raw
	}
	return "{" + strings.Join(members, ",") + "}"
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
