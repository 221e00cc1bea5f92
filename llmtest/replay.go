package llmtest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/internal/textfile"
)

// maxHistoryFile leaves room for Temporal's 50 MiB of history as indented JSON.
const maxHistoryFile = 256 << 20

// Replay fails the test unless dir has histories, as .json files, and each
// replays against the given workflow functions and llmretry's own.
func Replay(t testing.TB, dir string, workflows ...any) {
	t.Helper()
	replayer, err := NewReplayer(worker.WorkflowReplayerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, fn := range workflows {
		replayer.RegisterWorkflow(fn)
	}
	if err := replayer.ReplayDir(dir); err != nil {
		t.Error(err)
	}
}

// Replayer is the SDK's replayer with the plugin in it, and with errors that
// say where a history and the code differ.
type Replayer struct {
	worker.WorkflowReplayer
}

// NewReplayer is for what [Replay] cannot say: a data converter, the client's external
// storage, or workflows registered under other names. It adds the plugin, unless options have one.
func NewReplayer(options worker.WorkflowReplayerOptions) (*Replayer, error) {
	// Replay runs no activity, so the environment's provider is of no concern.
	plugin, err := llmretry.New(llmretry.Options{Providers: []activities.Provider{{BaseURL: "http://127.0.0.1"}}})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(options.Plugins, func(p worker.Plugin) bool { return p.Name() == plugin.Name() }) {
		options.Plugins = append(slices.Clip(options.Plugins), plugin)
	}
	replayer, err := worker.NewWorkflowReplayerWithOptions(options)
	return &Replayer{replayer}, err
}

// ReplayDir replays each .json file in dir. Having none is an error.
func (r *Replayer) ReplayDir(dir string) error {
	var errs []error
	for _, err := range r.Each(dir) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Each replays a file, or each .json file in a folder, and yields its path with its error, if any.
func (r *Replayer) Each(path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		files, err := historiesAt(path)
		if err != nil {
			yield(path, err)
		}
		for _, file := range files {
			if !yield(file, r.ReplayFile(file)) {
				return
			}
		}
	}
}

func historiesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".json") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .json histories", path)
	}
	return files, nil
}

// ReplayFile replays a history saved by [Record], the Web UI or the Temporal CLI.
func (r *Replayer) ReplayFile(path string) error {
	text, err := textfile.Read(path, maxHistoryFile)
	if err != nil {
		return err
	}
	recorded, err := parseHistory(text)
	if err == nil {
		err = r.Replay(recorded)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Replay replays one history. The SDK does not say where it failed, so that is
// found by replaying ever closer prefixes.
func (r *Replayer) Replay(recorded *history.History) error {
	events := recorded.GetEvents()
	err := r.replay(events)
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "unable to find workflow type") {
		return fmt.Errorf("workflow type %q is neither llmretry's nor registered: replay it in a Go test, and give its function to llmtest.Replay",
			events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
	}
	tasks := tasksOf(events)
	if len(tasks) == 0 {
		return err
	}
	n := sort.Search(len(tasks)-1, func(n int) bool {
		prefixErr := r.replay(events[:tasks[n].last+1])
		err = cmp.Or(prefixErr, err) // The shortest prefix's error is the nearest to the cause.
		return prefixErr != nil
	})
	return fmt.Errorf("replay fails in workflow task %d, at events %d to %d: %w",
		n+1, events[tasks[n].completed].GetEventId(), events[tasks[n].last].GetEventId(), err)
}

// task is where a workflow task's completion is in a history, and its last command.
// The SDK checks a task's commands only if the history ends there, or goes on
// through the whole of the next task.
type task struct{ completed, last int }

func tasksOf(events []*history.HistoryEvent) (tasks []task) {
	for i, event := range events {
		switch {
		case event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
			tasks = append(tasks, task{i, i})
		case len(tasks) > 0 && isCommand(event):
			tasks[len(tasks)-1].last = i
		}
	}
	return tasks
}

// isCommand goes by the field that names the task that issued it. Updates have none.
func isCommand(event *history.HistoryEvent) bool {
	message := event.ProtoReflect()
	attributes := message.WhichOneof(message.Descriptor().Oneofs().ByName("attributes"))
	return attributes != nil && attributes.Message().Fields().ByName("workflow_task_completed_event_id") != nil ||
		event.GetWorkflowExecutionUpdateAcceptedEventAttributes() != nil || event.GetWorkflowExecutionUpdateCompletedEventAttributes() != nil
}

func (r *Replayer) replay(events []*history.HistoryEvent) error {
	return r.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), &history.History{Events: events})
}
