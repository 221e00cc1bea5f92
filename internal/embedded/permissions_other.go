//go:build !unix

package embedded

// restrictAccess has no modes to set. On Windows, files inherit their
// directory's access list, which is private under the user's profile.
func restrictAccess(string, []string) error { return nil }
