package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry/llmtest"
)

// At scale 1, in bytes.
const promptBytes, answerBytes, resultBytes = 2000, 1000, 1000

// timePerFeature bounds the samples of one feature at one scale.
const timePerFeature = 4 * time.Second

// sample uses a feature once, through llmretry if ours is true and through a bare activity if not.
type sample func(ctx context.Context, ours bool) error

// feature is one row of the comparison. prepare returns its sample at a scale, and a cleanup function.
type feature struct {
	name    string
	prepare func(ctx context.Context, env *testEnv, scale int) (sample, func(), error)
	// perSample is how many times one sample uses the feature.
	perSample int
}

const agentTurns = 10

var features = []feature{
	{"chat", oneCall(ourChat, bareChat, chatRequest(false), chatAnswer), 1},
	{"stream", oneCall(ourChat, bareChat, chatRequest(true), streamedAnswer), 1},
	{"Responses", oneCall(ourResponses, bareResponses, responsesRequest, responsesAnswer), 1},
	{"embeddings", oneCall(ourEmbeddings, bareEmbeddings, embeddingsRequest, embeddingsAnswer), 1},
	{"wrapped activity", oneCall(ourWrapped, bareChat, chatRequest(false), chatAnswer), 1},
	{"wrapped client", oneCall(ourWrappedClient, bareChat, chatRequest(false), chatAnswer), 1},
	{"JSON with a schema", oneCall(ourJSON, bareJSON, chatRequest(false), invoiceAnswer), 1},
	{"failover", oneCall(ourFailover, bareFailover, longChatRequest, chatAnswer), 1},
	{"call in a list of 20", oneCall(ourList, bareList, chatRequest(false), chatAnswer), listLength},
	{"agent turn", prepareAgent, agentTurns},
	{"replay of that agent", prepareReplay, 1},
}

// benchFeatures times each feature beside a bare activity that does the same with go-openai.
func benchFeatures(ctx context.Context, env *testEnv) error {
	fmt.Printf("\nFrom the workflow's start to its result, in turns with the bare activity; medians. Scale 1 is a prompt of %d bytes, "+
		"an answer of %d (streamed in chunks of 4), one vector of %d floats, and tool results of %d bytes in a loop of %d turns.\n",
		promptBytes, answerBytes, dimensions, resultBytes, agentTurns)
	results := newTable("feature", "scale", "samples", "bare", "llmretry", "ratio")
	for _, f := range features {
		for _, scale := range []int{1, 10, 100} {
			bare, ours, err := f.measure(ctx, env, scale)
			if err != nil {
				return fmt.Errorf("%s at scale %d: %w", f.name, scale, err)
			}
			results.row(f.name, scale, len(ours), millis(median(bare)), millis(median(ours)),
				fmt.Sprintf("%.2f", median(ours).Seconds()/median(bare).Seconds()))
		}
	}
	return nil
}

func (f feature) measure(ctx context.Context, env *testEnv, scale int) (bare, ours []time.Duration, err error) {
	do, cleanUp, err := f.prepare(ctx, env, scale)
	if err != nil {
		return nil, nil, err
	}
	defer cleanUp()
	const warmUp, fewest, most = 1, 5, 200
	took := map[bool][]time.Duration{}
	for n, began := 0, time.Now(); n < warmUp+fewest || n < warmUp+most && time.Since(began) < timePerFeature; n++ {
		for _, isOurs := range []bool{n%2 == 0, n%2 != 0} {
			start := time.Now()
			if err := do(ctx, isOurs); err != nil {
				return nil, nil, err
			}
			took[isOurs] = append(took[isOurs], time.Since(start)/time.Duration(f.perSample))
		}
	}
	return took[false][warmUp:], took[true][warmUp:], nil
}

// startPair starts our worker and the bare one, and returns their queues by
// whether they are ours. It closes the provider when it fails or stops.
func (env *testEnv) startPair(ours, bare workerFunc, provider *llmtest.Provider) (queues map[bool]string, stop func(), err error) {
	var workers []worker.Worker
	stop = func() {
		for _, w := range workers {
			w.Stop()
		}
		provider.Close()
	}
	queues = map[bool]string{true: env.unique("queue"), false: env.unique("queue")}
	for isOurs, newWorker := range map[bool]workerFunc{true: ours, false: bare} {
		w, err := approach{newWorker: newWorker}.startWorker(env.client, queues[isOurs], provider.URL)
		if err != nil {
			stop()
			return nil, nil, err
		}
		workers = append(workers, w)
	}
	return queues, stop, nil
}

// oneCall runs workflows that return the size of their answer, which must be the provider's.
func oneCall(ours, bare any, request func(scale int) any, answer func(scale int) (step llmtest.Step, size int),
) func(context.Context, *testEnv, int) (sample, func(), error) {
	return func(_ context.Context, env *testEnv, scale int) (sample, func(), error) {
		step, want := answer(scale)
		var byInputs sync.Map // llmretry sends a long embeddings request in parts
		queues, stop, err := env.startPair(newFeatureWorker, newBareWorker, llmtest.NewProviderFunc(func(r llmtest.Request) llmtest.Step {
			if gjson.GetBytes(r.Body, "model").Str == brokeModel {
				return llmtest.Fail(http.StatusPaymentRequired, "Insufficient balance")
			}
			inputs := int(gjson.GetBytes(r.Body, "input.#").Int())
			if inputs == 0 {
				return step
			}
			rendered, _ := byInputs.LoadOrStore(inputs, sync.OnceValues(func() (llmtest.Step, int) { return answer(inputs) }))
			part, _ := rendered.(func() (llmtest.Step, int))()
			return part
		}))
		input, workflowOf := request(scale), map[bool]any{true: ours, false: bare}
		return func(ctx context.Context, isOurs bool) error {
			run, err := env.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queues[isOurs]}, workflowOf[isOurs], input)
			if err != nil {
				return err
			}
			var got int
			if err := run.Get(ctx, &got); err != nil || got == want {
				return err
			}
			return fmt.Errorf("an answer of size %d, not %d", got, want)
		}, stop, err
	}
}

var loopOf = map[bool]approach{true: ourLoop, false: plainLoop}

func (env *testEnv) startLoops(scale int) (queues map[bool]string, stop func(), err error) {
	return env.startPair(ourLoop.newWorker, plainLoop.newWorker, newCheckingProvider(agentTurns, scale*resultBytes, nil).Provider)
}

func prepareAgent(_ context.Context, env *testEnv, scale int) (sample, func(), error) {
	queues, stop, err := env.startLoops(scale)
	return func(ctx context.Context, ours bool) error {
		_, err := env.runConversation(ctx, loopOf[ours], queues[ours])
		return err
	}, stop, err
}

func prepareReplay(ctx context.Context, env *testEnv, scale int) (sample, func(), error) {
	queues, stop, err := env.startLoops(scale)
	if err != nil {
		return nil, nil, err
	}
	defer stop()
	recorded := map[bool][]*historypb.History{}
	for ours, loop := range loopOf {
		id, err := env.runConversation(ctx, loop, queues[ours])
		if err == nil {
			recorded[ours], err = env.runs(ctx, id)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	withPlugin, err := llmtest.NewReplayer(worker.WorkflowReplayerOptions{})
	bare := worker.NewWorkflowReplayer()
	bare.RegisterWorkflow(plainAgent)
	return func(_ context.Context, ours bool) error {
		if ours {
			return withPlugin.Replay(recorded[ours][0])
		}
		return bare.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), recorded[ours][0])
	}, func() {}, err
}
