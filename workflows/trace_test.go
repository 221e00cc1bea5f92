package workflows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/workflows"
)

func traced(t *testing.T, provider *llmtest.Provider) (*testsuite.TestWorkflowEnvironment, *tracetest.InMemoryExporter) {
	exporter := tracetest.NewInMemoryExporter()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter), sdktrace.WithSampler(sdktrace.AlwaysSample())).Tracer("test")
	tracing, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{Tracer: tracer})
	require.NoError(t, err)
	return llmtest.NewEnvironment(worker.Options{
		Plugins: []worker.Plugin{provider.Plugin()}, Interceptors: []interceptor.WorkerInterceptor{tracing},
	}), exporter
}

// attemptSpans waits for n of them, and checks that each is a client span under an activity's.
func attemptSpans(t *testing.T, exporter *tracetest.InMemoryExporter, n int) (spans tracetest.SpanStubs) {
	require.Eventually(t, func() bool {
		spans = slices.DeleteFunc(exporter.GetSpans(), func(s tracetest.SpanStub) bool { return s.InstrumentationScope.Name == "test" })
		return len(spans) == n
	}, time.Minute, time.Millisecond)
	names := map[trace.SpanID]string{}
	for _, span := range exporter.GetSpans() {
		names[span.SpanContext.SpanID()] = span.Name
	}
	for _, span := range spans {
		assert.Equal(t, trace.SpanKindClient, span.SpanKind)
		assert.Contains(t, names[span.Parent.SpanID()], "RunActivity:")
		assert.Empty(t, span.Events)
	}
	return spans
}

func attributesOf(span tracetest.SpanStub) map[string]any {
	attributes := map[string]any{}
	for _, a := range span.Attributes {
		attributes[string(a.Key)] = a.Value.AsInterface()
	}
	return attributes
}

func TestEachAttemptIsASpan(t *testing.T) {
	provider := scripted(t, llmtest.Fail(503, "cannot say hello"), llmtest.Step{Body: `{"id":"r1","model":"m-2",
		"choices":[{"message":{"role":"assistant","content":"fine"},"finish_reason":"stop"}],
		"usage":{"prompt_tokens":7,"completion_tokens":5,
			"prompt_tokens_details":{"cached_tokens":3},"completion_tokens_details":{"reasoning_tokens":2}}}`})
	env, exporter := traced(t, provider)
	var log []policy.Attempt
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		result, err := workflows.Chat(ctx, hello)
		if err == nil {
			log = result.Attempts
		}
		return err
	}))
	address, err := url.Parse(provider.URL)
	require.NoError(t, err)
	port, err := strconv.ParseInt(address.Port(), 10, 64)
	require.NoError(t, err)

	spans := attemptSpans(t, exporter, 2)
	for i, want := range []map[string]any{
		{"error.type": "SERVER", "http.response.status_code": int64(503)},
		{
			"http.response.status_code": int64(200),
			"gen_ai.response.id":        "r1", "gen_ai.response.model": "m-2", "gen_ai.response.finish_reasons": []string{"stop"},
		},
	} {
		want["gen_ai.operation.name"], want["gen_ai.provider.name"], want["gen_ai.request.model"] = "chat", "default", "m"
		want["server.address"], want["server.port"] = address.Hostname(), port
		want["llmretry.stage"], want["llmretry.attempt.id"] = "retry", int64(i+1)
		usage := log[i].Usage
		for kind, n := range map[string]int{
			"input": usage.InputTokens, "output": usage.OutputTokens, "cache_read.input": usage.CachedTokens, "reasoning.output": usage.ReasoningTokens,
		} {
			if n > 0 {
				want["gen_ai.usage."+kind+"_tokens"] = int64(n)
			}
		}
		assert.Equal(t, "chat m", spans[i].Name)
		assert.Equal(t, want, attributesOf(spans[i]))
		assert.True(t, log[i].Time.Equal(spans[i].StartTime))
		assert.Equal(t, log[i].Duration.Std(), spans[i].EndTime.Sub(spans[i].StartTime))
	}
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "SERVER"}, spans[0].Status)
	assert.Zero(t, spans[1].Status)
	assert.Contains(t, fmt.Sprint(exporter.GetSpans()), "cannot say hello", "the docs warn that Temporal's own spans have the message")
}

func TestSpansOfHealthyCalls(t *testing.T) {
	env, exporter := traced(t, scripted(t, ok))
	activities.Register(env, "Own", func(context.Context, int) (map[string]string, error) {
		return map[string]string{"id": "private"}, nil
	})
	require.NoError(t, run(env, func(ctx workflow.Context) error {
		if _, err := workflows.Embeddings(ctx, json.RawMessage(`{"model":"e","input":"hello"}`)); err != nil {
			return err
		}
		if _, err := workflows.Responses(ctx, json.RawMessage(`{"model":"r","input":"hello"}`)); err != nil {
			return err
		}
		_, err := workflows.Do[map[string]string](ctx, "Own", 1)
		return err
	}))
	byName := map[string]map[string]any{}
	for _, span := range attemptSpans(t, exporter, 3) {
		byName[span.Name] = attributesOf(span)
	}
	assert.Equal(t, "e", byName["embeddings e"]["gen_ai.response.model"])
	assert.Equal(t, []string{"completed"}, byName["chat r"]["gen_ai.response.finish_reasons"])
	assert.Equal(t, map[string]any{"gen_ai.operation.name": "chat", "llmretry.stage": "retry", "llmretry.attempt.id": int64(1)}, byName["chat"])
	for _, span := range exporter.GetSpans() {
		assert.Zero(t, span.Status, span.Name)
		assert.Empty(t, span.Events, span.Name)
	}
}
