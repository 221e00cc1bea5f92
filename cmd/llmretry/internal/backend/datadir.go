package backend

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/llmretry/llmretry"
)

// Files are the paths that the user gave. An empty one has its default.
type Files struct {
	DataDir, Config string
}

// Dir returns the data directory, which may not exist yet.
func (f Files) Dir() (string, error) {
	if f.DataDir != "" {
		return f.DataDir, nil
	}
	base, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no default data directory, so give one with --data-dir: %w", err)
	}
	return filepath.Join(base, "llmretry"), nil
}

// Plugin returns options that read the config file. Only the default file may be missing.
func (f Files) Plugin() llmretry.Options {
	if f.Config != "" {
		return llmretry.Options{ConfigFile: f.Config}
	}
	dir, err := f.Dir()
	if err != nil {
		return llmretry.Options{} // A container's user may have no home directory, and so no default file.
	}
	return llmretry.Options{ConfigFile: filepath.Join(dir, "llmretry.yaml"), ConfigFileOptional: true}
}
