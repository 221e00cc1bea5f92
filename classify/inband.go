package classify

import (
	"strings"

	"github.com/tidwall/gjson"
)

// declaresError reports whether the JSON body of a 2xx says that the call failed. It runs on every answer,
// so it reads only the outer fields, in one pass.
func declaresError(body []byte) bool {
	root := gjson.Parse(trimBody(string(body)))
	if !root.IsArray() {
		return objectDeclaresError(root)
	}
	return anyItem(root, objectDeclaresError)
}

func objectDeclaresError(object gjson.Result) bool {
	if !object.IsObject() {
		return false
	}
	var declared, hasErrorField, badCode, hasMessage, hasPayload bool
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "error", "Error":
			declared = isErrorValue(value)
		case "object", "type":
			declared = value.Str == "error" || value.Str == "response.failed" || value.Str == "response.error"
		case "success":
			declared = value.Type == gjson.False
		case "base_resp", "header":
			declared = isFailureCode(value.Get("status_code")) || isFailureCode(value.Get("code"))
		case "choices":
			declared = anyItem(value, choiceFailed)
			hasPayload = hasPayload || hasItems(value)
		case "status":
			declared = value.Str == "failed" || value.Str == "error"
			badCode = badCode || errorStatus(value.String()) != 0
		case "code", "error_code", "errcode", "status_code", "statusCode":
			badCode = badCode || isFailureCode(value)
		case "message", "msg", "detail", "errmsg", "errors":
			hasMessage = hasMessage || value.Type == gjson.String
		case "error_message", "errorMessage", "error_msg", "error_type", "errorType":
			hasErrorField = hasErrorField || isErrorValue(value)
		case "data", "result": // a gateway's wrapper, around an answer or an error
			if value.IsObject() && isErrorValue(value.Get("error")) {
				hasErrorField = true
			} else {
				hasPayload = hasPayload || hasItems(value)
			}
		case "output", "candidates", "content":
			hasPayload = hasPayload || hasItems(value)
		}
		return !declared
	})
	return declared || (hasErrorField || badCode && hasMessage) && !hasPayload
}

func choiceFailed(choice gjson.Result) bool {
	failed := false
	choice.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "error":
			failed = isErrorValue(value)
		case "finish_reason", "native_finish_reason": // OpenRouter turns a reason that it does not know into "stop"
			failed = isFailedFinish(value.Str)
		}
		return !failed
	})
	return failed
}

// isFailedFinish reports whether a finish reason means that the provider failed in mid-answer.
func isFailedFinish(reason string) bool {
	switch strings.ToLower(reason) {
	case "error", "network_error", "server_error", "abort", "insufficient_system_resource":
		return true
	}
	return false
}

// isErrorValue tells a real error from the null, "", 0 or {"code":0,"message":""} that some servers put in
// every answer.
func isErrorValue(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return value.Type == gjson.True || isFailureCode(value)
	}
	return anyItem(value, func(field gjson.Result) bool { return hasItems(field) || isFailureCode(field) })
}

func isFailureCode(code gjson.Result) bool {
	if code.Type != gjson.String && code.Type != gjson.Number {
		return false
	}
	switch strings.TrimLeft(strings.ToLower(code.String()), "0") {
	case "", "200", "201", "202", "20000", "ok", "success", "none", "null":
		return false
	}
	return true
}

func hasItems(value gjson.Result) bool {
	return value.Type == gjson.JSON && len(strings.TrimLeft(value.Raw[1:], " \t\r\n")) > 1
}

func anyItem(list gjson.Result, test func(gjson.Result) bool) bool {
	found := false
	list.ForEach(func(_, item gjson.Result) bool {
		found = test(item)
		return !found
	})
	return found
}
