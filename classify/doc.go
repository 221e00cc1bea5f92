// Package classify turns a failed LLM call into a [Code], a reason and the wait that the provider
// asked for.
//
// The HTTP status is often misleading: a 429 may mean that the account is out of credit, a 400
// that the server is busy, and a 200 may contain an error. A [Classifier] therefore reads the
// provider's error codes first, then its message, and only then the status. It does no I/O and
// does not depend on Temporal.
package classify
