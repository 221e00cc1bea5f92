package soak

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmretry/llmretry/llmtest"
)

const throttledModel = "scarce"

// strictVendors each refuse something that the ones before them write.
var strictVendors = []llmtest.Vendor{llmtest.Kimi, llmtest.Mistral, llmtest.Gemini}

// callID names a call. Its index is an agent's turn or its place in a fan-out, from 0.
type callID struct {
	workflow string
	index    int
}

// exchange is a request as the provider saw it.
type exchange struct {
	id     string
	call   callID
	worker string
	// target is the provider's name and the model.
	target string
	body   [sha256.Size]byte
	// start is when the request arrived, and end when the response began or the worker disconnected.
	start, end time.Time
	// failure is nil for an answer.
	failure      *failure
	disconnected bool
}

func (x *exchange) String() string {
	response := "an answer"
	if x.failure != nil {
		response = x.failure.kind
	}
	return fmt.Sprintf("%s (%v from %s at %s, %s)", x.id, x.call, x.worker, x.start.Format("15:04:05.000"), response)
}

// provider answers or fails as the seed decides, and records every request.
type provider struct {
	// servers are keyed by their names in the config file.
	servers  map[string]*llmtest.Provider
	seed     uint64
	failures []failure
	// blocks receives requests to keep the next ordinary answer in flight.
	blocks   chan block
	requests atomic.Int64

	mu        sync.Mutex
	jobs      map[string]job
	exchanges map[callID][]*exchange
}

type block struct {
	worker  chan<- string
	release <-chan struct{}
}

func newProvider(seed uint64, failures []failure) *provider {
	p := &provider{seed: seed, failures: failures, blocks: make(chan block), jobs: map[string]job{}, exchanges: map[callID][]*exchange{}}
	p.servers = map[string]*llmtest.Provider{"default": llmtest.NewProviderFunc(p.serve), "backup": llmtest.NewProviderFunc(p.serve)}
	for _, vendor := range strictVendors {
		p.servers[string(vendor)] = vendor.NewProviderFunc(p.serve)
	}
	return p
}

func (p *provider) close() {
	for _, server := range p.servers {
		server.Close()
	}
}

// seededRand returns a generator that depends only on the seed and the decision being made.
func seededRand(seed uint64, decision ...any) *rand.Rand {
	h := fnv.New64()
	fmt.Fprintln(h, decision...)
	return rand.New(rand.NewPCG(seed, h.Sum64()))
}

func (p *provider) expect(j job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs[j.id] = j
}

func (p *provider) exchangesOf(call callID) []*exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.exchanges[call])
}

func (p *provider) progress() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	longest := 0
	for call := range p.exchanges {
		if p.jobs[call.workflow].turns > 0 {
			longest = max(longest, call.index+1)
		}
	}
	return fmt.Sprintf("%d requests of %d calls, and the longest agent is at turn %d", p.requests.Load(), len(p.exchanges), longest)
}

// indexOf counts an agent's tool results, one for each earlier turn. A fan-out's calls have their index as their seed.
func indexOf(request []byte) (index int) {
	for _, role := range gjson.GetBytes(request, "messages.#.role").Array() {
		index += count(role.Str == "tool")
	}
	if index > 0 {
		return index
	}
	return int(gjson.GetBytes(request, "seed").Int())
}

func (p *provider) serve(r llmtest.Request) llmtest.Step {
	x := &exchange{
		id: fmt.Sprint("request-", p.requests.Add(1)), worker: r.Header.Get("X-Worker"), body: sha256.Sum256(r.Body), start: r.Time,
		target: r.Header.Get("X-Provider") + "/" + gjson.GetBytes(r.Body, "model").Str,
		call:   callID{gjson.GetBytes(r.Body, "user").Str, indexOf(r.Body)},
	}
	p.mu.Lock()
	j, earlier := p.jobs[x.call.workflow], len(p.exchanges[x.call])
	p.exchanges[x.call] = append(p.exchanges[x.call], x)
	p.mu.Unlock()

	if j.arrived != nil {
		j.arrived()
	}
	random := seededRand(p.seed, x.call, earlier)
	x.failure = p.pick(j, x, earlier, random)
	x.disconnected = !p.simulateLatency(r, x, j, random)
	x.end = time.Now()

	step := j.answer(x.call.index, r.Body)
	header := map[string]string{"X-Request-Id": x.id}
	if f := x.failure; f != nil {
		step = f.step
		maps.Copy(header, step.Header)
		if f.headersUntil != nil {
			maps.Copy(header, f.headersUntil(x.end.Add(f.wait)))
		}
	}
	step.Header = header
	return step
}

// pick returns how a call's next request fails, or nil.
func (p *provider) pick(j job, x *exchange, earlier int, random *rand.Rand) *failure {
	if j.script != nil {
		if f := j.script(x, earlier); f != nil {
			return f
		}
	}
	if random.Float64() >= j.failureRate || j.mustComplete && earlier >= maxPatientFailures {
		return nil
	}
	for {
		f := &p.failures[random.IntN(len(p.failures))]
		// One permanent failure would end a whole loop, and few loops would get far.
		fits := (!f.streamed || j.streamedChat()) && (!f.blocksTarget || j.model == throttledModel) && (j.turns == 0 && !j.mustComplete || f.code.Transient())
		if fits && (f.code.Transient() || random.IntN(3) == 0) {
			return f
		}
	}
}

// simulateLatency waits as a model would, and returns false if the worker disconnects meanwhile.
func (p *provider) simulateLatency(r llmtest.Request, x *exchange, j job, random *rand.Rand) bool {
	if j.instant {
		return true
	}
	var blocks chan block
	if x.failure == nil && j.model != throttledModel && !j.stream {
		blocks = p.blocks
	}
	var release <-chan struct{}
	ready := time.After(time.Duration(random.ExpFloat64() * float64(100*time.Millisecond)))
	for {
		select {
		case b := <-blocks:
			b.worker <- x.worker
			blocks, ready, release = nil, nil, b.release
		case <-ready:
			return true
		case <-release:
			return true
		case <-r.Done:
			return false
		}
	}
}

// answer calls a tool until an agent's last turn. Some answers repeat the key.
func (j job) answer(index int, request []byte) llmtest.Step {
	if index < j.turns-1 {
		return llmtest.CallTool("fetch", fmt.Sprintf(`{"bytes":%d}`, j.toolBytes))
	}
	text := j.answerText(index, len(cmp.Or(gjson.GetBytes(request, "messages.0.content").Str, gjson.GetBytes(request, "input").Str)))
	if strings.HasSuffix(j.id, "7") {
		text += " Your key is " + key
	}
	return llmtest.Answer(text)
}
