package answer_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/llmretry/llmretry/internal/answer"
)

const (
	savedBody = `{"error":"繁忙"}`
	savedTail = "\r\nRetry-After: 3\r\n\r\n" + savedBody
	saved     = "HTTP/1.1 429 Too Many Requests" + savedTail

	command = "ann@box:~$ curl -i http://127.0.0.1:8080/v1 \\\n  -H \"A: b\" -d '{\n\"input\": \"\nHTTP/1.1 500\n\"}'\n"
	meter   = "  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current\n" +
		"                                 Dload  Upload   Total   Spent    Left  Speed\n" +
		"\r  0     0    0     0    0     0      0      0 --:--:-- --:--:-- --:--:--     0"
	lastRow = "\r100    81  100    18  100    63   5000  12.5k  0:00:01  0:00:01 --:--:-- 17.5k\n"
)

func TestParseSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(saved)
	require.NoError(t, err)
	for name, file := range map[string]string{
		"HTTP/1.1":              saved,
		"HTTP/2":                "HTTP/2 429 " + savedTail,
		"LF":                    "HTTP/3 429\nretry-after:3\n\n" + savedBody,
		"byte-order mark":       "\ufeff" + saved,
		"UTF-16":                utf16,
		"stray blanks":          "\n  HTTP/1.1  429 \n  Retry-After : 3 \n \n" + savedBody,
		"no blank line":         "HTTP/2 429\nRetry-After: 3\n" + savedBody,
		"earlier blocks":        "HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/2 307\r\nLocation: /v2\r\n\r\n" + saved,
		"command line":          command + saved + "ann@box:~$ \n",
		"bare command":          "curl -i http://127.0.0.1:8080\n" + saved,
		"progress meter":        meter + lastRow + saved,
		"meter around the head": command + meter + "HTTP/2 429\r\nRetry-After: 3\r\n\r\n" + lastRow + savedBody,
		"meter after the body":  meter + saved + lastRow,
		"meter in a text box":   strings.ReplaceAll(meter, "\r", "\n") + saved,
		"other lines first":     "Warning: this is a test\n" + saved,
		"curl -v": "* Connected\n> POST /v1 HTTP/1.1\n> \n< HTTP/1.1 429 \r\n< Retry-After: 3\r\n< \r\n{ [18 bytes data]\n" +
			savedBody + "* Connection #0 to host 127.0.0.1 left intact\n",
		"stale framing": "HTTP/1.1 429\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip" + savedTail,
	} {
		t.Run(name, func(t *testing.T) {
			resp, err := answer.ParseSaved(strings.NewReader(file))
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			assert.Equal(t, 429, resp.StatusCode)
			assert.Equal(t, http.Header{"Retry-After": {"3"}}, resp.Header)
			assert.Equal(t, savedBody, string(body))
		})
	}
}

func TestParseSavedNamesTheCause(t *testing.T) {
	for want, file := range map[string]string{
		"empty":           " \n",
		"curl -i":         savedBody,
		"is not a header": "HTTP/2 500\nInternal Server Error",
		"interim":         "HTTP/1.1 100 Continue\n\n",
		"--compressed":    "HTTP/2 500\n\n\x1f\x8b\x08",
		"longer than":     "HTTP/2 500\n" + strings.Repeat("A: b\n", 1<<16),
	} {
		_, err := answer.ParseSaved(strings.NewReader(file)) //nolint:bodyclose // there is no response
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseSaved(f *testing.F) {
	f.Add(saved)
	f.Add(command + meter + saved)
	f.Add("HTTP/1.1 100\n\nHTTP/2 200\nA: b\n c\n\n" + hello)
	f.Fuzz(func(t *testing.T, file string) {
		resp, err := answer.ParseSaved(strings.NewReader(file)) //nolint:bodyclose // Read closes it
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, resp.StatusCode, 200)
		got, failure := answer.Read(resp, answer.Options{})
		require.True(t, got.Body != nil || got.PendingID != "" || failure != nil, "want an answer, an ID to poll or a failure")
	})
}
