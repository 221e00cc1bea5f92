package cli

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry/llmtest"
)

// collector receives OTLP over both protocols.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	httpURL, grpcURL string

	mu    sync.Mutex
	spans []*tracepb.Span
	// text is all that has arrived, with the paths and the team headers.
	text output
}

func newCollector(t *testing.T) *collector {
	c := &collector{}
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request otlp.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, proto.Unmarshal(body, &request))
		_, _ = io.WriteString(&c.text, r.URL.Path+" team="+r.Header.Get("Team")+" ")
		_, _ = c.Export(r.Context(), &request)
	}))
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c.httpURL, c.grpcURL = web.URL, "http://"+listener.Addr().String()
	return c
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = io.WriteString(&c.text, request.String())
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

// names are those of all spans, and of the ones with an error status.
func (c *collector) names() (all, failed []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, span := range c.spans {
		all = append(all, span.GetName())
		if span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			failed = append(failed, span.GetName())
		}
	}
	return all, failed
}

func TestRunExportsTracesWithoutMessages(t *testing.T) {
	u, c := newUser(t, llmtest.Fail(http.StatusBadRequest, "cannot say hello")), newCollector(t)
	u.with("OTEL_EXPORTER_OTLP_ENDPOINT="+c.httpURL, "OTEL_EXPORTER_OTLP_HEADERS=team=blue", "OPENAI_API_KEY=hunter2-hunter2",
		"OTEL_SERVICE_NAME=support", "OTEL_RESOURCE_ATTRIBUTES=region=north",
		// The embedded server refuses to start if it sees this pair.
		"OTEL_TRACES_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf",
	).fails(call("a")...).says("cannot say hello")
	_, failed := c.names()
	assert.Contains(t, failed, "chat m")
	assert.Contains(t, strings.Join(failed, " "), "RunWorkflow:")
	for _, want := range []string{"/v1/traces team=blue", `"support"`, `"north"`, `"INVALID_REQUEST"`} {
		assert.Contains(t, c.text.String(), want)
	}
	assert.NotRegexp(t, "hello|hunter2", c.text.String())
}

func TestDevExportsTracesButNotTheServers(t *testing.T) {
	// An answer this large is reported without the SDK, which Temporal's interceptor takes for an error.
	u, c := newUser(t, llmtest.Answer(strings.Repeat("x", 800<<10))), newCollector(t)
	dev, _ := u.with("OTEL_EXPORTER_OTLP_ENDPOINT="+c.grpcURL, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_TRACES_EXPORTER=otlp").dev()
	u.ok(call("a")...)
	dev.interrupt().exits(0)
	all, failed := c.names()
	assert.Contains(t, all, "chat m")
	assert.Empty(t, failed)
	assert.NotContains(t, c.text.String(), "io.temporal")
}

func TestWorkerExportsTraces(t *testing.T) {
	u, c := newUser(t).with("TEMPORAL_ADDRESS="+outside), newCollector(t)
	worker := u.with("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+c.httpURL+"/own").start("worker", "--task-queue", nameOf(t)).says("Started Worker")
	u.ok(call(nameOf(t), "--task-queue", nameOf(t))...)
	worker.interrupt().exits(0)
	all, failed := c.names()
	assert.Contains(t, all, "chat m")
	assert.Empty(t, failed)
	assert.Contains(t, c.text.String(), "/own")
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	u, c := newUser(t), newCollector(t)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.httpURL
	for _, off := range []string{"OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_SAMPLER=always_off"} {
		assert.NotContains(t, u.with(endpoint, off).ok("run", "--model", "m", "hello").stderr.String(), "Warning")
	}
	u.with(endpoint, "OTEL_TRACES_EXPORTER=zipkin").ok(call("a")...).says("no traces are exported")
	u.with(endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=http/json").ok(call("b")...).says("no traces are exported")
	assert.Empty(t, c.text.String())
}

func TestCallOutlivesASilentCollector(t *testing.T) {
	u := newUser(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	p := u.with("OTEL_EXPORTER_OTLP_ENDPOINT=http://"+silent.Addr().String(), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000").ok(call("a")...)
	assert.Equal(t, "ok", p.stdout.String())
}
