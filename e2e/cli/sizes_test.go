package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"

	"github.com/llmretry/llmretry/llmtest"
)

func TestRequestOf20MB(t *testing.T) {
	const size = 20_000_000
	for _, withDev := range []bool{false, true} {
		t.Run(fmt.Sprint("dev=", withDev), func(t *testing.T) {
			u := newUser(t, llmtest.Answer("a cat"))
			var addresses map[string]string
			if withDev {
				_, addresses = u.dev()
			}
			file := u.write("photo.json", `{"model":"m","messages":[{"role":"user","content":"`+strings.Repeat("x", size)+`"}]}`)
			for range 2 { // the second joins
				assert.Equal(t, "a cat", u.ok("run", "--id", "photo", "--request", file).stdout.String())
			}
			require.Equal(t, 1, u.requests())
			assert.Equal(t, size, len(gjson.GetBytes(u.provider.Requests()[0].Body, "messages.0.content").Str))
			assert.Equal(t, "completed", gjson.Get(u.ok("status", "photo", "--json").stdout.String(), "status").Str)
			if withDev {
				c, err := client.Dial(client.Options{HostPort: addresses["Temporal"]})
				require.NoError(t, err)
				defer c.Close()
				require.NoError(t, llmtest.Record(t.Context(), c, "photo", filepath.Join(u.home, "photo-history.json")))
				u.ok("replay", "photo-history.json")
				u.fails("replay", "photo-history.json", "--data-dir", "elsewhere")
			}
		})
	}
}

// longVectors answers an embeddings request with 1,536 floats for each input, and any other as usual.
func longVectors(r llmtest.Request) llmtest.Step {
	inputs := int(gjson.GetBytes(r.Body, "input.#").Int())
	if inputs == 0 {
		return llmtest.Answer("ok")
	}
	item := `{"embedding":[` + strings.Repeat("-0.012345678,", 1535) + `1]}`
	return llmtest.Step{Body: `{"data":[` + strings.Repeat(item+",", inputs-1) + item + `]}`}
}

func TestRunJoins2048Vectors(t *testing.T) {
	t.Parallel()
	u := userOf(t, llmtest.NewProviderFunc(longVectors))
	file := u.write("texts.json", `{"model":"m","input":[`+strings.Repeat(`"a",`, 2047)+`"a"]}`)
	last := gjson.Get(u.ok("run", "--request", file).stdout.String(), "data.2047")
	assert.EqualValues(t, 2047, last.Get("index").Int())
	assert.EqualValues(t, 1536, last.Get("embedding.#").Int())
}
