package gate

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefusalCanNameTheLimit(t *testing.T) {
	left := func(unit, remaining string) Feedback {
		return Feedback{Header: http.Header{"X-Ratelimit-Limit-" + unit: {"600"}, "X-Ratelimit-Remaining-" + unit: {remaining}}}
	}
	for name, tt := range map[string]struct {
		refusal Feedback
		want    limitKind
	}{
		"no requests left": {left("Requests", "0"), onRequests},
		"a request left":   {left("Requests", "1"), unnamed},
		"too few tokens":   {left("Tokens", "50"), onTokens},
		"enough tokens":    {left("Tokens", "100"), unnamed},
		"nonsense":         {left("Requests", "NaN"), unnamed},
		"a message":        {Feedback{Message: "Too many concurrent requests"}, onConcurrency},
	} {
		assert.Equal(t, tt.want, limitNamed(epoch, tt.refusal, 100), name)
	}
}
