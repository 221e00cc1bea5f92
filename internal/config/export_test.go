package config

// These are for the tests outside the package, which need package provider.

var LockFile = lockFile

const NewFileHeader = newFileHeader

func (f *lockedFile) Unlock() { f.unlock() }

func (f *lockedFile) Replace(text []byte, unchanged func() bool) error {
	return f.replace(text, unchanged)
}

const HandWritten = `# Our config.

providers:
    main:   # the usual one
        base_url: "http://127.0.0.1:1/v1"

retry:
    # Not too many.
    max_retries: 4       # was 5
    codes:
        - SERVER   # ours
        - TIMEOUT
    # more to come

fallback: {enabled: true}  # for now
# The end.
`
