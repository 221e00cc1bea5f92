package soak

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	sdk "go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/internal/host"
	"github.com/llmretry/llmretry/worker"
)

const (
	roleEnv   = "SOAK_ROLE"
	toolQueue = "tools"
)

// roles are what the test binary becomes in a child process. Each prints its
// address once it is ready, and stops gracefully when its input closes.
var roles = map[string]func() error{"server": runServer, "worker": runWorker}

func runServer() error {
	port, _ := strconv.Atoi(os.Getenv("SOAK_PORT")) // none at the first start
	server, err := embedded.Start(context.Background(), embedded.Options{File: os.Getenv("SOAK_STORE"), Port: port})
	if err != nil {
		return err
	}
	defer server.Close()
	return reportUsage(server.Addr())
}

func runWorker() error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	temporal := client.Options{HostPort: os.Getenv("SOAK_SERVER"), Identity: os.Getenv("SOAK_NAME"), Logger: log.NewStructuredLogger(logger)}
	w, err := worker.Start(context.Background(), worker.Options{
		Plugin:   llmretry.Options{ConfigFile: os.Getenv("SOAK_CONFIG"), CacheBytes: cacheBytes()},
		Temporal: temporal, Listen: "127.0.0.1:0", Logger: logger,
	})
	if err != nil {
		return err
	}
	c, err := client.Dial(temporal) // w closes its own as it stops
	if err != nil {
		return err
	}
	defer c.Close()
	tools := sdk.New(c, toolQueue, sdk.Options{DisableWorkflowWorker: true})
	tools.RegisterActivityWithOptions(fetch, activity.RegisterOptions{Name: "fetch"})
	own := sdk.New(c, ownQueue, sdk.Options{Plugins: []sdk.Plugin{w.Plugin()}, DeadlockDetectionTimeout: host.DecodeTime})
	own.RegisterWorkflow(wrapped)
	own.RegisterWorkflow(fanOut)
	activities.Register(own, "ask", ask)
	defer stopTogether(w.Stop, tools.Stop, own.Stop)
	if err := errors.Join(tools.Start(), own.Start()); err != nil {
		return err
	}
	return reportUsage(w.ConsoleURL())
}

// stopTogether has the stop meet a request in flight, whichever task queue that came from.
func stopTogether(stops ...func()) {
	var stopping sync.WaitGroup
	for _, stop := range stops {
		stopping.Go(stop)
	}
	stopping.Wait()
}

func cacheBytes() int {
	bytes, _ := strconv.Atoi(os.Getenv("SOAK_CACHE")) // a server has none
	return bytes
}

func fetch(_ context.Context, arguments struct{ Bytes int }) (string, error) {
	return strings.Repeat("x", arguments.Bytes), nil
}

// reportUsage prints the address, and then the process's resource usage for each line of input.
func reportUsage(address string) error {
	out := json.NewEncoder(os.Stdout)
	err := out.Encode(address)
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		err = out.Encode(measure())
	}
	return err
}

type usage struct{ Goroutines, HeapBytes, CacheBytes int }

// measure first empties the SDK's own cache, which keeps a workflow that ended
// on another worker, with its goroutines, until 10,000 others push it out.
func measure() usage {
	sdk.PurgeStickyWorkflowCache()
	runtime.GC()
	runtime.GC() // it takes two collections to empty a sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return usage{Goroutines: runtime.NumGoroutine(), HeapBytes: int(stats.HeapAlloc), CacheBytes: cacheBytes()}
}
