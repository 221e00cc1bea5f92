// Package activities makes the attempts of a call, inside a worker.
//
// Most programs need only [Provider], to say in code where requests go, and
// [Register], to give a function of their own the same retry stages. The plugin
// in the root package sets up the rest.
package activities
