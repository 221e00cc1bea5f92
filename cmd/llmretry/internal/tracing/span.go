package tracing

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// discreetSpan is one of Temporal's spans, with an error's type in place of its
// text. The text has the provider's message, which can quote the prompt.
type discreetSpan struct {
	trace.Span
	failed bool
}

func startDiscreetSpan(ctx context.Context, tracer trace.Tracer, name string, options ...trace.SpanStartOption) trace.Span {
	_, span := tracer.Start(ctx, name, options...)
	return &discreetSpan{Span: span}
}

// RecordError ignores the errors by which a healthy activity or workflow ends.
func (s *discreetSpan) RecordError(err error, _ ...trace.EventOption) {
	if err == nil || errors.Is(err, activity.ErrResultPending) || workflow.IsContinueAsNewError(err) {
		return
	}
	errorType := semconv.ErrorTypeOther
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() != "" {
		errorType = semconv.ErrorTypeKey.String(failure.Type())
	}
	s.failed = true
	s.SetAttributes(errorType)
}

// SetStatus relies on Temporal's interceptor to call RecordError first.
func (s *discreetSpan) SetStatus(code codes.Code, _ string) {
	if s.failed {
		s.Span.SetStatus(code, "")
	}
}
