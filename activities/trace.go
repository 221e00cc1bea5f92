package activities

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/llmretry/llmretry/internal/answer"
	"github.com/llmretry/llmretry/internal/wire"
	"github.com/llmretry/llmretry/policy"
)

const (
	tracerName = "github.com/llmretry/llmretry"
	// maxAttribute bounds the names and ids that come from input or from a provider.
	maxAttribute = 200
)

// trace reports an attempt, with any answer that it got, as a span in the GenAI conventions. The tracer
// is that of the activity's span, so there is nothing to set up. The record's message is
// left out, since it can quote the prompt.
func (e *execution) trace(ctx context.Context, record policy.Attempt, body []byte) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return
	}
	operation, model := semconv.GenAIOperationNameChat, wire.Clip(record.Target.Model, maxAttribute)
	if e.call.API == answer.Embeddings {
		operation = semconv.GenAIOperationNameEmbeddings
	}
	if wire.WrappedPrefix+record.Target.Model == e.info.ActivityType.Name { // the name stands in for a model in the log
		model = ""
	}
	attributes := append(slices.Concat(recordAttributes(record), e.serverAttributes()), operation, semconv.GenAIRequestModel(model))
	_, span := parent.TracerProvider().Tracer(tracerName, trace.WithSchemaURL(semconv.SchemaURL)).Start(ctx,
		strings.TrimSpace(operation.Value.AsString()+" "+model),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(record.Time), trace.WithAttributes(known(attributes...)...))
	if record.Code != "" {
		span.SetStatus(codes.Error, string(record.Code))
	}
	if e.call.API != "" { // a wrapped function's result is the user's own data
		span.SetAttributes(answerAttributes(body)...)
	}
	span.End(trace.WithTimestamp(record.Time.Add(record.Duration.Std())))
}

func recordAttributes(record policy.Attempt) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.GenAIProviderNameKey.String(wire.Clip(record.Target.Provider, maxAttribute)),
		semconv.GenAIUsageInputTokens(record.Usage.InputTokens),
		semconv.GenAIUsageOutputTokens(record.Usage.OutputTokens),
		semconv.GenAIUsageCacheReadInputTokens(record.Usage.CachedTokens),
		semconv.GenAIUsageReasoningOutputTokens(record.Usage.ReasoningTokens),
		semconv.ErrorTypeKey.String(string(record.Code)),
		semconv.HTTPResponseStatusCode(record.Status),
		attribute.String("llmretry.stage", string(record.Stage)),
		attribute.Int("llmretry.attempt.id", record.ID),
	}
}

// serverAttributes are none for a wrapped call without a target, which may go anywhere.
func (e *execution) serverAttributes() []attribute.KeyValue {
	to, err := e.config.Providers.Endpoint(e.call.Target.Provider)
	if err != nil || e.call.API == "" && !e.call.HasTarget {
		return nil
	}
	address := url.URL{Host: to.Address()}
	port, _ := strconv.Atoi(address.Port())
	return []attribute.KeyValue{semconv.ServerAddress(address.Hostname()), semconv.ServerPort(port)}
}

func answerAttributes(body []byte) []attribute.KeyValue {
	text := func(r gjson.Result) string { return wire.Clip(r.Str, maxAttribute) }
	response := gjson.ParseBytes(body)
	attributes := known(semconv.GenAIResponseID(text(response.Get("id"))), semconv.GenAIResponseModel(text(response.Get("model"))))
	var reasons []string
	// The Responses API has a status in place of a reason.
	for _, reason := range append(response.Get("choices.#.finish_reason").Array(), response.Get("status")) {
		if reason.Str != "" {
			reasons = append(reasons, text(reason))
		}
	}
	if reasons != nil {
		attributes = append(attributes, semconv.GenAIResponseFinishReasons(reasons...))
	}
	return attributes
}

// known leaves out the attributes that are empty or zero, which here means unknown.
func known(attributes ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attributes, func(a attribute.KeyValue) bool {
		return a.Value == attribute.StringValue("") || a.Value == attribute.IntValue(0)
	})
}
