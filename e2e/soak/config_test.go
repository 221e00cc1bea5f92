package soak

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// policies are written to the config file in turn, with the heartbeat timeout filled in.
var policies = []string{`
retry: {max_retries: 2, initial_delay: 50ms, max_delay: 400ms}
fallback: {max_retries: 2, initial_delay: 200ms, max_delay: 1s}
hold: {codes: [QUOTA, AUTH], timeout: 1m}
timeouts: {request: 6s, idle: 3s, heartbeat: %s}`, `
retry: {max_retries: 1, initial_delay: 20ms, max_delay: 200ms}
fallback: {max_retries: 1, initial_delay: 100ms, max_delay: 1s}
failover: [{provider: backup}]
timeouts: {request: 6s, idle: 3s, heartbeat: %s}`, `
retry: {max_retries: 4, initial_delay: 100ms, max_delay: 1s}
fallback: {enabled: false}
timeouts: {request: 6s, idle: 3s, heartbeat: %s, call: 25s}`,
}

// changePolicy writes the next policy. Before it starts over, it writes an invalid one, which must have no effect.
func (s *soak) changePolicy() {
	next := s.policyChanges % len(policies)
	if next == 0 && s.policyChanges > 0 {
		s.writeConfig("retry: {max_retries: many}")
		s.sleep(time.Second)
	}
	s.writeConfig(fmt.Sprintf(policies[next], s.heartbeat))
	s.policyChanges++
}

// writeConfig writes in place, as an editor does.
func (s *soak) writeConfig(policy string) {
	text := policy + "\nproviders:\n"
	for _, name := range slices.Sorted(maps.Keys(s.provider.servers)) {
		text += fmt.Sprintf(`  %[1]s: {base_url: %[2]q, api_key_env: SOAK_KEY, headers: {X-Provider: %[1]s, X-Worker: "${SOAK_NAME}"}}`+"\n",
			name, s.provider.servers[name].URL)
	}
	require.NoError(s.t, os.WriteFile(s.configFile(), []byte(text), 0o600))
}

func (s *soak) configFile() string { return filepath.Join(s.dir, "llmretry.yaml") }
