package answer

import (
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/classify"
)

// pollableID matches an ID that is safe as one segment of a URL path. Gateways use long base64 IDs.
var pollableID = regexp.MustCompile(`^\w[\w.:=+-]*$`)

const maxIDSize = 4 << 10

// InBackground reports whether a request to the Responses API asks for a background response.
func InBackground(request []byte) bool { return gjson.GetBytes(request, "background").Bool() }

func (r *reader) inBackground(response gjson.Result) bool {
	return response.Get("background").Bool() || InBackground(r.Request)
}

func isUnfinished(status string) bool { return status == "queued" || status == "in_progress" }

func hasEnded(status string) bool {
	return status == "completed" || status == "incomplete" || status == "failed" || status == "expired" || kindOfFinish(status) == wasCanceled
}

func pending(response gjson.Result) (Answer, *classify.Failure) {
	id := response.Get("id").Str
	if len(id) > maxIDSize || !pollableID.MatchString(id) {
		return Answer{}, emptyResponse("the response is not finished, and has no id to poll")
	}
	return Answer{PendingID: id}, nil
}
