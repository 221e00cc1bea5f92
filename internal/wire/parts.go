package wire

// JoinsMemo is a memo key with which the client that starts an embeddings workflow says that it can
// read [Parts]. Unlike a key in the input, it does not trouble an older worker.
const JoinsMemo = "llmretry.joins-parts"

// Parts is in an embeddings workflow's result, as "parts", in place of a response that is too large
// to store. The response is the answers of the run's calls, from 1 to Calls, joined.
type Parts struct {
	Calls  int  `json:"calls"`
	Base64 bool `json:"base64,omitempty"`
}
