package classify

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/internal/ratelimit"
)

const (
	maxDepth    = 12  // of objects, and of JSON within strings
	maxParts    = 32  // messages or codes kept from one body
	maxIDLength = 128 // bytes in a code or a request id
)

// envelope collects the parts of an error from a JSON body. Providers mostly agree on the names of the
// fields but not on their position, so it matches keys at any depth.
type envelope struct {
	messages, codes []string
	hints           ratelimit.Hints
	innerStatus     int
	statusDepth     int
	requestID       string
	zeroLimit       bool
}

// readText reads a body or a message, in which a gateway may have quoted its upstream's JSON.
func (v *envelope) readText(text string, depth int) {
	start, quoted := findJSON(text)
	if start < 0 || depth > maxDepth {
		v.addMessage(text)
		return
	}
	if before := strings.TrimRight(text[:start], " :-[\n"); !strings.HasSuffix(before, "data") { // the prefix of a server-sent event
		v.addMessage(before)
	}
	known := len(v.messages) + len(v.codes)
	v.readValue("message", quoted, depth+1)
	if len(v.messages)+len(v.codes) == known && !gjson.Valid(quoted.Raw) {
		v.addMessage(quoted.Raw) // cut off before any field ended
	}
	if start > 0 {
		v.addMessage(strings.TrimLeft(text[start+len(quoted.Raw):], " .,]'\n"))
	}
}

// findJSON returns the JSON in text and its offset, or -1 if there is none. The JSON is either the whole
// text or an error object quoted in it.
func findJSON(text string) (int, gjson.Result) {
	if strings.HasPrefix(text, `{"`) || text != "" && strings.ContainsRune(`{["`, rune(text[0])) && gjson.Valid(text) {
		return 0, gjson.Parse(text)
	}
	if start := strings.IndexByte(text, '{'); start >= 0 {
		object := gjson.Get("["+text[start:], "0") // the array makes gjson stop where the object ends
		for _, key := range []string{"error", "message", "detail", "errors", "msg"} {
			if object.Get(key).Exists() && strings.HasPrefix(text[start:], object.Raw) {
				return start, object
			}
		}
	}
	return -1, gjson.Result{}
}

func (v *envelope) readValue(key string, value gjson.Result, depth int) {
	switch {
	case depth > maxDepth, value.Type == gjson.Null, isEcho(key):
	case key == "loc": // the location of a validation error
		v.addMessage(value.Raw)
	case key == "choices":
		v.readChoices(value, depth)
	case value.IsArray():
		value.ForEach(func(_, item gjson.Result) bool {
			v.readValue(key, item, depth+1)
			return true
		})
	case value.IsObject():
		v.readObject(value, depth)
	case value.Type == gjson.String, value.Type == gjson.Number:
		v.readScalar(key, value, depth)
	}
}

func (v *envelope) readObject(object gjson.Result, depth int) {
	var source ratelimit.Source
	object.ForEach(func(key, field gjson.Result) bool {
		if name, relevant := ratelimit.FieldName(key.Str); relevant {
			source.Add(name, hintValues(name, field)...)
		}
		v.readValue(normalizeKey(key.Str), field, depth+1)
		return true
	})
	v.hints.Add(source)
}

// hintValues reads a scalar, a header's list of values, or a protobuf Duration written as an object.
func hintValues(name string, field gjson.Result) (values []string) {
	if field.IsObject() && normalizeKey(name) == "retrydelay" {
		field = field.Get("seconds")
	}
	for _, item := range field.Array() {
		if item.Type == gjson.String || item.Type == gjson.Number {
			values = append(values, item.String())
		}
	}
	return values
}

// readChoices reads the errors in a chat answer's choices, and ignores their text.
func (v *envelope) readChoices(choices gjson.Result, depth int) {
	choices.ForEach(func(_, choice gjson.Result) bool {
		v.readValue("error", choice.Get("error"), depth+1)
		for _, key := range []string{"finish_reason", "native_finish_reason"} {
			if reason := choice.Get(key).Str; isFailedFinish(reason) {
				v.addCode("finish_error", depth)
				if len(v.messages) == 0 {
					v.addMessage("upstream stopped with finish reason " + reason)
				}
			}
		}
		return true
	})
}

func (v *envelope) readScalar(key string, value gjson.Result, depth int) {
	text := strings.TrimSpace(value.String())
	switch key {
	case "message", "msg", "error", "errors", "detail", "details", "title", "description", "errormessage", "errormsg",
		"errmsg", "statusmsg", "errordescription", "originalmessage", "raw", "cause", "body", "responsebody", "upstreambody":
		if value.Type == gjson.String {
			v.readText(text, depth)
		}
	case "code", "type", "status", "reason", "errortype", "errorcode", "errcode", "statuscode", "httpcode",
		"httpstatus", "httpstatuscode", "upstreamstatus", "providercode", "quotaid", "quotalimit":
		if strings.Contains(text, " ") {
			v.addMessage(text) // a sentence is a message under any key
		}
		v.addCode(text, depth)
	case "quotavalue", "quotalimitvalue":
		v.zeroLimit = v.zeroLimit || text == "0"
	case "requestid":
		v.requestID = text
	}
}

func (v *envelope) addMessage(text string) {
	if text != "" && len(v.messages) < maxParts && !slices.Contains(v.messages, text) {
		v.messages = append(v.messages, text)
	}
}

func (v *envelope) addCode(code string, depth int) {
	if status := errorStatus(code); status != 0 && depth >= v.statusDepth {
		v.innerStatus, v.statusDepth = status, depth
	}
	informative := code != "" && code != "error" && len(code) <= maxIDLength && !strings.HasPrefix(code, "type.googleapis.com")
	if informative && len(v.codes) < maxParts {
		v.codes = append(v.codes, code)
	}
}

// isEcho reports whether a field repeats the request or the model's output, or describes other attempts.
func isEcho(key string) bool {
	switch key {
	case "input", "request", "messages", "prompt", "instructions", "tools", "text", "content", "delta", "output",
		"candidates", "usage", "reasoning", "ctx", "links", "previouserrors", "hookresults":
		return true
	}
	return false
}

// normalizeKey makes "error_code", "errorCode" and "Error-Code" the same key.
func normalizeKey(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}
