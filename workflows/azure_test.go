package workflows_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/workflow"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/workflows"
)

func TestAzureIsToldTheDeploymentWhereItLooks(t *testing.T) {
	const dated = "?api-version=2025-04-01-preview"
	mapped := map[string]string{"m": "prod"}
	for name, tc := range map[string]struct {
		path            string
		azure           activities.Azure
		chat, responses string // the URI, and the body's model
		apiKey, bearer  string
	}{
		"dated": {
			azure: activities.Azure{Deployments: mapped}, apiKey: "k",
			chat: "/openai/deployments/prod/chat/completions" + dated + " m", responses: "/openai/responses" + dated + " prod",
		},
		"v1": {
			path: "/openai/v1/", azure: activities.Azure{Deployments: mapped}, apiKey: "k",
			chat: "/openai/v1/chat/completions prod", responses: "/openai/v1/responses prod",
		},
		"v1 with Entra ID and a version": {
			path: "/openai/v1/responses", azure: activities.Azure{EntraID: true, APIVersion: "preview"}, bearer: "Bearer k",
			chat: "/openai/v1/chat/completions?api-version=preview m", responses: "/openai/v1/responses?api-version=preview m",
		},
		"a deployment's own URL": {
			path: "/openai/deployments/mine/chat/completions?api-version=v", apiKey: "k",
			chat: "/openai/deployments/mine/chat/completions?api-version=v m", responses: "/openai/responses?api-version=v mine",
		},
	} {
		t.Run(name, func(t *testing.T) {
			provider := scripted(t)
			env := provider.Environment(func(o *llmretry.Options) {
				o.Providers = []activities.Provider{{BaseURL: strings.TrimSuffix(provider.URL, "/v1") + tc.path, APIKey: "k", Azure: &tc.azure}}
			})
			require.NoError(t, run(env, func(ctx workflow.Context) (err error) {
				if _, err = workflows.Chat(ctx, hello); err == nil {
					_, err = workflows.Responses(ctx, hello)
				}
				return err
			}))
			for i, want := range []string{tc.chat, tc.responses} {
				got := provider.Requests()[i]
				assert.Equal(t, want, got.URI+" "+gjson.GetBytes(got.Body, "model").Str)
				assert.Equal(t, tc.apiKey, got.Header.Get("Api-Key"))
				assert.Equal(t, tc.bearer, got.Header.Get("Authorization"))
			}
		})
	}
}
