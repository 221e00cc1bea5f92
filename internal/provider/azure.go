package provider

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/sashabaranov/go-openai"

	"github.com/llmretry/llmretry/internal/config"
)

const defaultAzureVersion = "2025-04-01-preview"

// azureResource is a provider's Azure settings, with what its base URL says.
type azureResource struct {
	config.Azure
	root              string // the URL before /openai
	v1                bool
	defaultDeployment string
}

// azureRoute matches the ends of the URLs that Azure's portal shows.
var azureRoute = regexp.MustCompile(`/openai(/v1|/deployments/([^/]+))?$`)

func (e *Endpoint) useAzure(settings config.Azure) {
	e.azure = &azureResource{Azure: settings, root: e.baseURL.String()}
	if route := azureRoute.FindStringSubmatch(e.azure.root); route != nil {
		e.azure.root = strings.TrimSuffix(e.azure.root, route[0])
		e.azure.v1, e.azure.defaultDeployment = route[1] == "/v1", route[2]
	}
	if e.azure.v1 && settings.APIVersion != "" {
		e.query.Set("api-version", settings.APIVersion)
	}
}

// addKey does what go-openai cannot, since it knows the v1 API only as a plain OpenAI server.
func (a *azureResource) addKey(header http.Header, key string) {
	if a.v1 && !a.EntraID && header.Get(openai.AzureAPIKeyHeader) == "" {
		header.Set(openai.AzureAPIKeyHeader, key)
	}
}

func (a *azureResource) deployment(model string) string {
	return cmp.Or(a.Deployments[model], a.defaultDeployment, model)
}

func (a *azureResource) clientConfig(key string, model string) openai.ClientConfig {
	if a.v1 {
		if !a.EntraID {
			key = "" // it is in the api-key header
		}
		client := openai.DefaultConfig(key)
		client.BaseURL = a.root + "/openai/v1"
		return client
	}
	client := openai.DefaultAzureConfig(key, a.root)
	client.APIVersion = cmp.Or(a.APIVersion, defaultAzureVersion)
	client.AzureModelMapperFunc = func(string) string {
		// A model's name comes from a workflow's input, and must stay one path segment.
		return strings.ReplaceAll(url.PathEscape(a.deployment(model)), "..", "%252E%252E")
	}
	if a.EntraID {
		client.APIType = openai.APITypeAzureAD
	}
	return client
}
