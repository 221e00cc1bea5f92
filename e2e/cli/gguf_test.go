package cli

import (
	"bytes"
	le "encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
)

// The sizes of the tiny model.
const width, hidden, heads = 32, 64, 2

// GGUF's types of value, and llama.cpp's kinds of token.
const (
	ggufUint32, ggufInt32, ggufFloat32, ggufString, ggufArray uint32 = 4, 5, 6, 8, 9
	tokenNormal, tokenUnknown, tokenControl, tokenByte        int32  = 1, 2, 3, 6
)

// Like real templates, this one reads tool arguments as an object, so the server has to parse them.
const chatTemplate = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}" +
	"{% for c in m.tool_calls or [] %}<call>{{ c.function.name }} { {% for k, v in c.function.arguments.items() %}{{ k }}={{ v }} {% endfor %} }</call>{% endfor %}" +
	"\n{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"

// ggufPart is a section of a GGUF file, with the number of entries in it.
type ggufPart struct {
	bytes.Buffer
	entries uint64
}

func (p *ggufPart) put(values ...any) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			p.put(uint64(len(value)), []byte(value))
		case []string:
			for _, each := range value {
				p.put(each)
			}
		default:
			if err := le.Write(p, le.LittleEndian, value); err != nil {
				panic(err)
			}
		}
	}
}

func (p *ggufPart) entry(values ...any) {
	p.entries++
	p.put(values...)
}

func (p *ggufPart) align() { p.put(make([]byte, -p.Len()&31)) }

// tinyModel returns a one-layer llama with random weights, as a GGUF file. It
// writes letters and spaces, and never stops by itself.
func tinyModel() []byte {
	tokens, kinds := vocabulary()
	metadata := modelMetadata(tokens, kinds)
	index, data := modelTensors(kinds)
	var file ggufPart
	file.put([]byte("GGUF"), uint32(3), index.entries, metadata.entries, metadata.Bytes(), index.Bytes())
	file.align()
	return append(file.Bytes(), data.Bytes()...)
}

func vocabulary() (tokens []string, kinds []int32) {
	tokens, kinds = []string{"<unk>", "<s>", "</s>"}, []int32{tokenUnknown, tokenControl, tokenControl}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, tokenByte)
	}
	for _, letter := range "▁abcdefghijklmnopqrstuvwxyz" {
		tokens, kinds = append(tokens, string(letter)), append(kinds, tokenNormal)
	}
	return tokens, kinds
}

func modelMetadata(tokens []string, kinds []int32) *ggufPart {
	m, n := &ggufPart{}, uint64(len(tokens))
	m.entry("general.architecture", ggufString, "llama")
	m.entry("llama.context_length", ggufUint32, uint32(32768))
	m.entry("llama.block_count", ggufUint32, uint32(1))
	m.entry("llama.embedding_length", ggufUint32, uint32(width))
	m.entry("llama.feed_forward_length", ggufUint32, uint32(hidden))
	m.entry("llama.attention.head_count", ggufUint32, uint32(heads))
	m.entry("llama.attention.layer_norm_rms_epsilon", ggufFloat32, float32(1e-5))
	m.entry("tokenizer.chat_template", ggufString, chatTemplate)
	m.entry("tokenizer.ggml.model", ggufString, "llama")
	m.entry("tokenizer.ggml.tokens", ggufArray, ggufString, n, tokens)
	m.entry("tokenizer.ggml.token_type", ggufArray, ggufInt32, n, kinds)
	m.entry("tokenizer.ggml.scores", ggufArray, ggufFloat32, n, make([]float32, n))
	return m
}

func modelTensors(kinds []int32) (index, data *ggufPart) {
	index, data = &ggufPart{}, &ggufPart{}
	add := func(name string, weights []float32, shape ...uint64) {
		const float32Tensor = uint32(0)
		index.entry(name+".weight", uint32(len(shape)), shape, float32Tensor, uint64(data.Len()))
		data.put(weights)
		data.align()
	}
	random := rand.New(rand.NewPCG(1, 1))
	noise := func(n int) []float32 {
		weights := make([]float32, n)
		for i := range weights {
			weights[i] = float32(random.NormFloat64() / 50)
		}
		return weights
	}

	// Every token has 1 in its first dimension, and the output turns that against all but letters.
	input, output := noise(width*len(kinds)), noise(width*len(kinds))
	for i, kind := range kinds {
		if input[i*width], output[i*width] = 1, -4; kind == tokenNormal {
			output[i*width] = 4
		}
	}
	add("token_embd", input, width, uint64(len(kinds)))
	add("output", output, width, uint64(len(kinds)))
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		add(name, slices.Repeat([]float32{1}, width), width)
	}
	for _, name := range []string{"q", "k", "v", "output"} {
		add("blk.0.attn_"+name, noise(width*width), width, width)
	}
	add("blk.0.ffn_gate", noise(width*hidden), width, hidden)
	add("blk.0.ffn_up", noise(width*hidden), width, hidden)
	add("blk.0.ffn_down", noise(width*hidden), hidden, width)
	return index, data
}
