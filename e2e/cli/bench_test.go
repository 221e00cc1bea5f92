package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/llmretry/llmretry/llmtest"
)

// BenchmarkCommand times whole processes, against a provider that answers at once.
func BenchmarkCommand(b *testing.B) {
	u := userOf(b, llmtest.NewProviderFunc(longVectors))
	var saved []string
	for i := range 1000 {
		saved = append(saved, u.write(fmt.Sprintf("%d.http", i), savedThrottle))
	}
	large := u.write("large.json", `{"model":"m","messages":[{"role":"user","content":"`+strings.Repeat("word ", 200<<10)+`"}]}`)
	photo := func(size int) string {
		return u.write(fmt.Sprint(size, ".json"), `{"model":"m","messages":[{"role":"user","content":[`+
			`{"type":"image_url","image_url":{"url":"data:image/png;base64,`+strings.Repeat("A", size)+`"}}]}]}`)
	}
	texts := func(n int) string {
		return u.write(fmt.Sprint(n, ".json"), `{"model":"m","input":["text"`+strings.Repeat(`,"text"`, n-1)+`]}`)
	}
	u.ok(call("finished")...)
	u.dev("--data-dir", "dev")

	for _, c := range []struct {
		name string
		args []string
	}{
		{"start-up", []string{"--version"}},
		{"run", []string{"run", "--model", "m", "hello"}},
		{"run 1 MB", []string{"run", "--request", large}},
		{"run 2 MB photo", []string{"run", "--request", photo(2 << 20)}},
		{"run 20 MB photo", []string{"run", "--request", photo(20 << 20)}},
		{"run 200 embeddings", []string{"run", "--api", "embeddings", "--request", texts(200)}},
		{"run 2000 embeddings", []string{"run", "--api", "embeddings", "--request", texts(2000)}},
		{"run, finished call", call("finished")},
		{"run under dev", []string{"run", "--data-dir", "dev", "--model", "m", "hello"}},
		{"status", []string{"status"}},
		{"status under dev", []string{"status", "--data-dir", "dev"}},
		{"explain", []string{"explain", "--json", saved[0]}},
		{"explain 1000", append([]string{"explain", "--json"}, saved...)},
		{"replay", []string{"replay", filepath.Join(exports(b), "temporal-cli.json")}},
	} {
		b.Run(c.name, func(b *testing.B) {
			u := u.with()
			u.t = b
			for b.Loop() {
				u.ok(c.args...)
			}
		})
	}
}
