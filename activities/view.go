package activities

import (
	"cmp"
	"net/http"

	"github.com/tidwall/sjson"

	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/attempts"
	"github.com/llmretry/llmretry/internal/dialect"
	"github.com/llmretry/llmretry/internal/transcript"
)

// maxMended bounds a call's mended attempts on one target. Some providers name
// only one fault at a time.
const maxMended = 8

// request is a call's request as its workflow has it.
type request struct {
	head, messages []byte
}

// chatMessages returns a chat's messages, whether or not it is a conversation's.
func (r request) chatMessages() []byte {
	if len(r.messages) > 0 {
		return r.messages
	}
	return transcript.MessagesIn(r.head)
}

// recipient describes the call's target to package dialect.
func (e *execution) recipient() dialect.Recipient {
	target := e.call.Target
	return dialect.Recipient{
		Target: target, Own: *cmp.Or(e.call.Own, &target), Authors: e.call.Authors,
		Mends: dialect.Join(e.target.knownMends(), e.call.Learned.With(e.log()).For(target)...),
	}
}

// body returns the request as the target accepts it, with model as its model.
func (e *execution) body(r request, model string, to dialect.Recipient) (body transcript.Body, err error) {
	if e.call.SwapModel || model != e.call.Target.Model {
		if r.head, err = sjson.SetBytes(r.head, "model", model); err != nil {
			return body, err
		}
	}
	if r, err = r.quoting(e.call.API, e.call.Rejected); err != nil {
		return body, err
	}
	if e.call.API != answer.Chat || to.TakesAllAsWritten() {
		return transcript.NewBody(r.head, r.messages)
	}
	key := transcript.Key{Namespace: e.info.Namespace, WorkflowID: e.info.WorkflowExecution.ID, Name: e.call.Request.Name}
	view, cached := e.host.Cache.SwapView(key, nil).(*dialect.View)
	if !cached {
		view = new(dialect.View)
	}
	defer e.host.Cache.SwapView(key, view)
	view.Update(to, r.chatMessages())
	return transcript.NewBody(r.head, view.Pieces()...)
}

// mendsFor returns the changes after which a refused request is worth sending again.
func (e *execution) mendsFor(made attempt, r request, to dialect.Recipient) []dialect.Mend {
	f, log := made.Failure, e.log()
	switch {
	case f.Final || e.call.Mended+len(log)-attempts.Spent(log) >= maxMended:
		return nil
	case made.KeyChanged && (len(log) == 0 || log[len(log)-1].Mend != string(dialect.NewKey)):
		return []dialect.Mend{dialect.NewKey}
	case e.call.API == answer.Chat && refusesTheRequest(f):
		return dialect.Diagnose(to, r.chatMessages(), f.Message)
	default:
		return nil
	}
}

func refusesTheRequest(f *classify.Failure) bool {
	return f.Status != 0 && f.Code == classify.InvalidRequest || f.Status == http.StatusBadRequest && f.Code == classify.Unknown
}
