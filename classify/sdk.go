package classify

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
)

// responseInSDKError knows the vendors' own SDKs by the shape of their errors, since
// importing them would put them in every user's module.
func responseInSDKError(err error) (Response, bool) {
	if fields := reflect.Indirect(reflect.ValueOf(err)); fields.Kind() == reflect.Struct {
		if resp, _ := fieldOf[*http.Response](fields, "Response"); resp != nil { //nolint:bodyclose // it is the SDK's
			return Response{Status: resp.StatusCode, Header: resp.Header, Body: bodyOf(resp, err)}, true
		}
		// Google's is the error object of the response's body.
		status, _ := fieldOf[int](fields, "Code")
		if _, hasDetails := fieldOf[[]map[string]any](fields, "Details"); hasDetails && status >= http.StatusBadRequest {
			body, _ := json.Marshal(map[string]error{"error": err}) // it came from JSON
			return Response{Status: status, Body: body}, true
		}
	}
	// OpenAI's has only the text of an error that came in mid-stream.
	if event, found := strings.CutPrefix(err.Error(), "received error while streaming: "); found {
		return Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: []byte(event)}, true
	}
	var causes []error
	switch err := err.(type) { //nolint:errorlint // this is the walk down the chain
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}
	for _, cause := range causes {
		if cause == nil {
			continue
		}
		if r, found := responseInSDKError(cause); found {
			return r, true
		}
	}
	return Response{}, false
}

func fieldOf[T any](fields reflect.Value, name string) (value T, found bool) {
	if field, exists := fields.Type().FieldByName(name); exists && field.IsExported() && len(field.Index) == 1 {
		value, found = fields.FieldByIndex(field.Index).Interface().(T)
	}
	return value, found
}

// bodyOf prefers the copy that an SDK has kept, and leaves the response's body to be read again.
func bodyOf(resp *http.Response, err error) []byte {
	if kept, ok := err.(interface{ RawJSON() string }); ok && kept.RawJSON() != "" {
		return []byte(kept.RawJSON())
	}
	body := ReadResponse(resp).Body
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
