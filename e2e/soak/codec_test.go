package soak

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	sdk "go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/proto"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/classify"
	"github.com/llmretry/llmretry/internal/embedded"
	"github.com/llmretry/llmretry/llmtest"
	"github.com/llmretry/llmretry/policy"
	"github.com/llmretry/llmretry/starter"
	"github.com/llmretry/llmretry/workflows"
)

// secret is in every prompt, answer, tool result and failure message.
const secret = "tell-nobody"

// encryptingCodec is a payload codec that encrypts with AES-GCM.
type encryptingCodec struct{ cipher.AEAD }

func (c encryptingCodec) Encode(payloads []*common.Payload) (sealed []*common.Payload, err error) {
	for _, p := range payloads {
		plain, err := proto.Marshal(p)
		if err != nil {
			return nil, err
		}
		metadata := map[string][]byte{converter.MetadataEncoding: []byte("binary/encrypted")}
		sealed = append(sealed, &common.Payload{Metadata: metadata, Data: c.Seal(nil, nil, plain, nil)})
	}
	return sealed, nil
}

// Decode fails on a payload that is not encrypted, so that the test notices it.
func (c encryptingCodec) Decode(payloads []*common.Payload) (opened []*common.Payload, err error) {
	for _, p := range payloads {
		var original common.Payload
		plain, err := c.Open(nil, nil, p.GetData(), nil)
		if err := errors.Join(err, proto.Unmarshal(plain, &original)); err != nil {
			return nil, err
		}
		opened = append(opened, &original)
	}
	return opened, nil
}

// codecEnv is a server, a client and a worker whose cache is too small to use, all with the encrypting
// codec.
type codecEnv struct {
	*starter.Client
	t        *testing.T
	ctx      context.Context
	dir      string
	temporal client.Client
	replayer *llmtest.Replayer
}

func newCodecEnv(t *testing.T, provider *llmtest.Provider) *codecEnv {
	block, err := aes.NewCipher(make([]byte, 32))
	require.NoError(t, err)
	aead, err := cipher.NewGCMWithRandomNonce(block)
	require.NoError(t, err)
	data := converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), encryptingCodec{aead})
	failures := temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{DataConverter: data, EncodeCommonAttributes: true})

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	e := &codecEnv{t: t, ctx: ctx, dir: t.TempDir()}
	server, err := embedded.Start(ctx, embedded.Options{File: filepath.Join(e.dir, "temporal.db")})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	e.temporal = dial(t, client.Options{HostPort: server.Addr(), DataConverter: data, FailureConverter: failures})
	e.Client = starter.New(e.temporal, starter.Options{DataConverter: data})
	e.replayer, err = llmtest.NewReplayer(sdk.WorkflowReplayerOptions{DataConverter: data, FailureConverter: failures})
	require.NoError(t, err)

	p, err := policy.Default().Patch([]byte(`{"retry":{"max_retries":1,"initial_delay":"10ms"},"hold":{"codes":["QUOTA"]},
		"fallback":{"initial_delay":"10ms"}}`))
	require.NoError(t, err)
	plugin, err := llmretry.New(llmretry.Options{
		Policy: &p, Providers: []activities.Provider{provider.Named("default")}, CacheBytes: 1, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	w := sdk.New(e.temporal, starter.DefaultTaskQueue, sdk.Options{Plugins: []sdk.Plugin{plugin}})
	w.RegisterActivityWithOptions(func(context.Context, json.RawMessage) (string, error) {
		return strings.Repeat(secret, 900<<10/len(secret)), nil
	}, activity.RegisterOptions{Name: "fetch"})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return e
}

func (e *codecEnv) start(workflowType, id string) {
	request := fmt.Sprintf(`{"model":%q,"tools":[{"function":{"name":"fetch"}}],"messages":[{"role":"user","content":%q}]}`, id, secret)
	_, err := e.Start(e.ctx, workflowType, json.RawMessage(request), starter.CallOptions{ID: id})
	require.NoError(e.t, err)
}

// await finds a call by listing, and checks that only a client with the codec can read it.
func (e *codecEnv) await(id string, state starter.State, position string) (call starter.Call) {
	require.Eventually(e.t, func() bool {
		calls, err := e.List(e.ctx, starter.Filter{State: state, Model: id})
		if err == nil && len(calls) == 1 {
			call = calls[0]
		}
		return call.Position() == position && (state == starter.Held || time.Until(call.Until) > time.Minute)
	}, time.Minute, 50*time.Millisecond, "%s is never %s at %s", id, state, position)
	assert.Contains(e.t, call.Cause.Message, secret)

	described, err := e.temporal.DescribeWorkflowExecution(e.ctx, id, "")
	require.NoError(e.t, err)
	assert.NotContains(e.t, encode(e.t, described), secret, "in the memo or the heartbeat")
	_, err = starter.New(e.temporal, starter.Options{}).Inspect(e.ctx, id)
	assert.ErrorIs(e.t, err, starter.ErrUndecodable)
	return call
}

// checkEncryptedRuns checks that a workflow's histories are encrypted and replay, and returns their
// number.
func (e *codecEnv) checkEncryptedRuns(id string) int {
	runs, err := fetchRuns(e.ctx, e.temporal, id)
	require.NoError(e.t, err)
	for _, run := range runs {
		assert.False(e.t, strings.Contains(encode(e.t, run), secret), "the history of %s is readable", id)
		assert.NoError(e.t, e.replayer.Replay(run), id)
	}
	return len(runs)
}

func TestEncryptingCodec(t *testing.T) {
	t.Parallel()
	const agentTurns = 6
	busy := llmtest.Fail(503, "Too busy for "+secret)
	steps := []llmtest.Step{
		busy.RetryAfter(10 * time.Minute), busy, busy.RetryAfter(10 * time.Minute),
		llmtest.Fail(402, "Insufficient balance for "+secret), llmtest.Answer(secret),
	}
	var played atomic.Int32
	provider := llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
		switch model := gjson.GetBytes(r.Body, "model").Str; {
		case model == "rescued":
			return steps[min(int(played.Add(1)), len(steps))-1]
		case model == "refused":
			return llmtest.Fail(400, "Unknown parameter "+secret)
		case model == "canceled":
			return busy.RetryAfter(10 * time.Minute)
		case gjson.GetBytes(r.Body, "messages.#").Int() < 2*agentTurns-1:
			return llmtest.CallTool("fetch", fmt.Sprintf(`{"what":%q}`, secret))
		default:
			return llmtest.Answer(secret)
		}
	})
	t.Cleanup(provider.Close)
	e := newCodecEnv(t, provider)
	e.start(workflows.AgentWorkflow, "agent")
	for _, id := range []string{"rescued", "refused", "canceled"} {
		e.start(workflows.ChatWorkflow, id)
	}

	require.NoError(t, e.RetryNow(e.ctx, e.await("rescued", starter.Waiting, "retry 1 of 1")))
	require.NoError(t, e.RetryNow(e.ctx, e.await("rescued", starter.Waiting, "fallback retry 2 of 3")))
	held := e.await("rescued", starter.Held, "hold")
	assert.EventuallyWithT(t, func(t *assert.CollectT) { // the query gives up on a slow worker
		inspected, err := e.Inspect(e.ctx, "rescued")
		require.NoError(t, err)
		assert.Len(t, inspected[0].Attempts, 4)
	}, time.Minute, 50*time.Millisecond)
	require.NoError(t, e.Resume(e.ctx, held, policy.Target{}))
	var chat workflows.ChatResult
	require.NoError(t, e.Wait(e.ctx, "rescued", &chat, nil))
	assert.Equal(t, secret, chat.Text())
	e.start(workflows.ChatWorkflow, "rescued") // joining compares the stored request

	require.NoError(t, e.Cancel(e.ctx, e.await("canceled", starter.Waiting, "retry 1 of 1")))
	for id, code := range map[string]classify.Code{"refused": classify.InvalidRequest, "canceled": classify.Aborted} {
		var failure *workflows.Error
		require.ErrorAs(t, e.Wait(e.ctx, id, nil, nil), &failure, id)
		assert.Equal(t, code, failure.Code, id)
		require.Len(t, failure.Attempts, 1, id)
		assert.Contains(t, failure.Attempts[0].Message, secret, id)
		assert.Equal(t, code == classify.InvalidRequest, strings.Contains(failure.Message, secret), id)
	}

	var agent workflows.AgentResult
	require.NoError(t, e.Wait(e.ctx, "agent", &agent, nil))
	assert.Equal(t, agentTurns, agent.Turns)
	messages, err := e.Messages(e.ctx, "agent")
	require.NoError(t, err)
	assert.Len(t, messages, 2*agentTurns)
	assert.Greater(t, e.checkEncryptedRuns("agent"), 1, "it must continue as new")

	for _, id := range []string{"rescued", "refused", "canceled"} {
		e.checkEncryptedRuns(id)
	}
	store := readStore(t, e.dir)
	assert.True(t, strings.Contains(store, "binary/encrypted"), "these are not the server's files")
	assert.False(t, strings.Contains(store, secret), "the server's files are readable")
}
