package cluster

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// composeFile is the part of docker-compose.yml that the cluster follows.
type composeFile struct {
	Services map[string]composeService
	Configs  map[string]struct{ Content string }
}

type composeService struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Configs             []struct{ Source, Target string }
}

// readCompose gives each variable its default, so that the caller's environment has no effect.
func readCompose(root string) (file composeFile, err error) {
	text, err := os.ReadFile(filepath.Join(root, "docker-compose.yml"))
	if err != nil {
		return file, err
	}
	expanded := os.Expand(string(text), func(variable string) string {
		if variable == "$" {
			return "$"
		}
		_, fallback, _ := strings.Cut(variable, ":-")
		return fallback
	})
	err = yaml.Unmarshal([]byte(expanded), &file)
	return file, err
}

// version is the tag of the service's image.
func (s composeService) version() string {
	_, tag, _ := strings.Cut(s.Image, ":")
	return tag
}

// environ returns the service's environment, with local in place of its addresses and paths.
// Nothing is inherited but PATH, since the server reads dozens of variables.
func (s composeService) environ(local map[string]string) (env []string) {
	all := map[string]string{"PATH": os.Getenv("PATH")}
	maps.Copy(all, s.Environment)
	maps.Copy(all, local)
	for name, value := range all {
		env = append(env, name+"="+value)
	}
	return env
}
