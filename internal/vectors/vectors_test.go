package vectors_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/llmretry/llmretry/internal/vectors"
)

func TestJoin(t *testing.T) {
	parts := []json.RawMessage{
		vectors.Pack([]byte(`{"model":"m","data":[{"index":1,"embedding":[2,1e-7]},{"embedding":[1,-0.012345678],"object":"e"}],` +
			`"usage":{"total_tokens":2,"details":{"text":1},"unit":"token"}}`)),
		[]byte(`{"data":[{"index":0,"embedding":[3,4]}],"usage":{"total_tokens":5,"details":{"text":2}}}`),
	}
	assert.JSONEq(t, `{"model":"m","usage":{"total_tokens":7,"details":{"text":3},"unit":"token"},"data":[
		{"index":0,"embedding":[1,-0.012345678],"object":"e"},{"index":1,"embedding":[2,1e-7]},{"index":2,"embedding":[3,4]}]}`,
		string(vectors.Join(parts, false)))

	count, dimensions := vectors.Shape(parts[0])
	assert.Equal(t, []int{2, 2}, []int{count, dimensions})
}

func TestOnlyWhatWasPackedIsUnpacked(t *testing.T) {
	for vector, want := range map[string][2]string{
		`[1]`:        {`[1]`, `"AACAPw=="`},
		`"AQID"`:     {`"AQID"`, `"AQID"`},
		`[[1],[2]]`:  {`[[1],[2]]`, `[[1],[2]]`},
		`[1,null]`:   {`[1,null]`, `[1,null]`},
		`[1e300,-1]`: {`[1e300,-1]`, `[1e300,-1]`},
	} {
		packed := []json.RawMessage{vectors.Pack([]byte(`{"data":[{"embedding":` + vector + `}]}`))}
		for i, asBase64 := range []bool{false, true} {
			assert.JSONEq(t, `{"data":[{"index":0,"embedding":`+want[i]+`}]}`, string(vectors.Join(packed, asBase64)))
		}
	}
}

func TestWhatIsSplit(t *testing.T) {
	list := func(item string) string { return `"input":[` + strings.Repeat(item+",", 99) + item + `]` }
	for fields, want := range map[string]bool{
		list(`"a"`):                       true,
		list(`[1,2]`):                     true,
		list(`1`):                         false,
		list(`"a"`) + `,"dimensions":256`: false,
		`"input":"a"`:                     false,
	} {
		assert.Equal(t, want, vectors.Parse([]byte("{"+fields+"}")).MayExceed(1<<20), "%.30s", fields)
	}
	assert.JSONEq(t, `{"input":[[2],[3]],"user":"u"}`, string(vectors.Parse([]byte(`{"input":[[1],[2],[3],[4]],"user":"u"}`)).Part(1, 3)))
}
