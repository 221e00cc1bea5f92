package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

//go:embed page.html
var page string

type server struct {
	temporal client.Client
	live     *liveText
}

func newServer(c client.Client, live *liveText) *http.Server {
	s, mux := server{c, live}, http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
	mux.HandleFunc("GET /chats/{chat}/live", s.stream)
	mux.HandleFunc("POST /chats/{chat}/messages/{message}", answering(s.say))
	mux.HandleFunc("GET /chats/{chat}/refunds", answering(s.undecided))
	mux.HandleFunc("POST /chats/{chat}/refunds/{order}/{decision}", answering(s.decide))
	return &http.Server{Handler: http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 1<<20)), ReadHeaderTimeout: time.Minute}
}

func chatOf(r *http.Request) string { return "support-" + r.PathValue("chat") }

// say starts the chat if need be. Sending a message's ID again waits for the same answer.
func (s server) say(r *http.Request) (answer string, err error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return "", err
	}
	update, err := s.temporal.UpdateWithStartWorkflow(r.Context(), client.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: s.temporal.NewWithStartWorkflowOperation(client.StartWorkflowOptions{
			ID: chatOf(r), TaskQueue: taskQueue, WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		}, SupportChat, nil),
		UpdateOptions: client.UpdateWorkflowOptions{
			UpdateID: r.PathValue("message"), UpdateName: "say", Args: []any{string(text)}, WaitForStage: client.WorkflowUpdateStageCompleted,
		},
	})
	if err == nil {
		err = update.Get(r.Context(), &answer)
	}
	return answer, err
}

func (s server) undecided(r *http.Request) (order string, err error) {
	value, err := s.temporal.QueryWorkflow(r.Context(), chatOf(r), "", "undecided")
	if err == nil {
		err = value.Get(&order)
	}
	return order, err
}

func (s server) decide(r *http.Request) (string, error) {
	update, err := s.temporal.UpdateWorkflow(r.Context(), client.UpdateWorkflowOptions{
		WorkflowID: chatOf(r), UpdateName: "decide", Args: []any{r.PathValue("order"), r.PathValue("decision") == "approve"},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return "", err
	}
	return "", update.Get(r.Context(), nil)
}

// stream sends the reply as a server-sent event whenever it has changed.
func (s server) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	var sent reply
	for http.NewResponseController(w).Flush() == nil && r.Context().Err() == nil {
		time.Sleep(30 * time.Millisecond)
		if now := s.live.of(chatOf(r)); now != sent {
			event, _ := json.Marshal(now) // strings always marshal
			fmt.Fprintf(w, "data: %s\n\n", event)
			sent = now
		}
	}
}

func answering(handle func(*http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text, err := handle(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, text)
	}
}
