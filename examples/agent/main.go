// Command agent answers a question from the files in the folder "notes". It
// needs a Temporal server, such as the one that `llmretry dev` runs.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/llmtest"
)

var (
	model    = flag.String("model", "gpt-4o-mini", "the model to ask")
	scripted = flag.Bool("scripted", false, "use a scripted provider, which needs no key")
	record   = flag.String("record", "", "save the workflow's history in this `file`")
)

func main() {
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("give one question, after any flags")
	}
	if err := ask(context.Background(), Question{Model: *model, Text: flag.Arg(0)}); err != nil {
		log.Fatal(err)
	}
}

func ask(ctx context.Context, question Question) error {
	var options llmretry.Options // the zero value uses OPENAI_API_KEY and OPENAI_BASE_URL
	if *scripted {
		provider := llmtest.NewProvider(
			llmtest.CallTool("ReadFile", `{"path":"menu.txt"}`),
			llmtest.Fail(429, "Rate limit reached").RetryAfter(2*time.Second),
			llmtest.Answer("Soup."),
		)
		defer provider.Close()
		options.Providers = append(options.Providers, provider.Named("default"))
	}
	plugin, err := llmretry.New(options)
	if err != nil {
		return err
	}
	notes, err := os.OpenRoot("notes") // a path from the model cannot leave this folder
	if err != nil {
		return err
	}
	defer notes.Close()

	connection := envconfig.MustLoadDefaultClientOptions() // TEMPORAL_ADDRESS, or localhost:7233
	connection.Logger = sdklog.NewStructuredLogger(slog.Default())
	c, err := client.Dial(connection)
	if err != nil {
		return err
	}
	defer c.Close()

	w := worker.New(c, "notes", worker.Options{Plugins: []worker.Plugin{plugin}})
	w.RegisterWorkflow(Answer)
	w.RegisterActivity(&Tools{Folder: notes.FS()})
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "notes"}, Answer, question)
	if err != nil {
		return err
	}
	var answer string
	if err := run.Get(ctx, &answer); err != nil {
		return err
	}
	fmt.Println(answer)
	if *record != "" {
		return llmtest.Record(ctx, c, run.GetID(), *record)
	}
	return nil
}
