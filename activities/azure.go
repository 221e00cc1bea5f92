package activities

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/sashabaranov/go-openai"
)

const defaultAzureVersion = "2025-04-01-preview"

// Azure holds the settings of an Azure OpenAI resource. A base URL that ends in
// /openai/v1 selects Azure's v1 API; any other selects its dated one.
type Azure struct {
	// APIVersion defaults to 2025-04-01-preview. The v1 API needs none.
	APIVersion string `yaml:"api_version"`
	// Deployments maps a model to its deployment. One left out has the deployment
	// in the base URL, if that names one, and otherwise the model's name.
	Deployments map[string]string `yaml:"deployments"`
	// EntraID sends the key as a Microsoft Entra ID bearer token.
	EntraID bool `yaml:"entra_id"`
}

// azureResource is an [Azure] with what its base URL says.
type azureResource struct {
	Azure
	root              string // the URL before /openai
	v1                bool
	defaultDeployment string
}

// azureRoute matches the ends of the URLs that Azure's portal shows.
var azureRoute = regexp.MustCompile(`/openai(/v1|/deployments/([^/]+))?$`)

func (e *endpoint) useAzure(settings Azure) {
	e.azure = &azureResource{Azure: settings, root: e.baseURL.String()}
	if route := azureRoute.FindStringSubmatch(e.azure.root); route != nil {
		e.azure.root = strings.TrimSuffix(e.azure.root, route[0])
		e.azure.v1, e.azure.defaultDeployment = route[1] == "/v1", route[2]
	}
	if !e.azure.v1 {
		return
	}
	// go-openai knows the v1 API only as a plain OpenAI server.
	if !settings.EntraID && e.header.Get(openai.AzureAPIKeyHeader) == "" {
		e.header.Set(openai.AzureAPIKeyHeader, string(e.key))
	}
	if settings.APIVersion != "" {
		e.query.Set("api-version", settings.APIVersion)
	}
}

func (a *azureResource) deployment(model string) string {
	return cmp.Or(a.Deployments[model], a.defaultDeployment, model)
}

func (a *azureResource) clientConfig(key Secret, model string) openai.ClientConfig {
	if a.v1 {
		if !a.EntraID {
			key = "" // it is in the api-key header
		}
		config := openai.DefaultConfig(string(key))
		config.BaseURL = a.root + "/openai/v1"
		return config
	}
	config := openai.DefaultAzureConfig(string(key), a.root)
	config.APIVersion = cmp.Or(a.APIVersion, defaultAzureVersion)
	config.AzureModelMapperFunc = func(string) string {
		// A model's name comes from a workflow's input, and must stay one path segment.
		return strings.ReplaceAll(url.PathEscape(a.deployment(model)), "..", "%252E%252E")
	}
	if a.EntraID {
		config.APIType = openai.APITypeAzureAD
	}
	return config
}
