// Command support is a support chat: messages arrive by Update, a refund waits for
// approval, and a browser shows each answer as it is written.
//
// It needs a Temporal server, such as that of llmretry dev. Without -config, its model is a script.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/worker"

	"github.com/llmretry/llmretry"
	"github.com/llmretry/llmretry/activities"
	"github.com/llmretry/llmretry/llmtest"
)

const taskQueue = "support"

func main() {
	config := flag.String("config", "", "llmretry's config `file`, which names the providers")
	listen := flag.String("listen", "127.0.0.1:8090", "the `address` of the page, which has no login")
	flag.Parse()
	log.Fatal(run(*config, *listen))
}

func run(config, listen string) error {
	var live liveText
	options := llmretry.Options{ConfigFile: config, Sink: live.add}
	if config == "" {
		scripted := llmtest.NewProviderFunc(script)
		defer scripted.Close()
		options.Providers = []activities.Provider{scripted.Named("default")}
	}
	plugin, err := llmretry.New(options)
	if err != nil {
		return err
	}
	c, err := client.Dial(envconfig.MustLoadDefaultClientOptions())
	if err != nil {
		return err
	}
	defer c.Close()
	w := worker.New(c, taskQueue, worker.Options{Plugins: []worker.Plugin{plugin}})
	w.RegisterWorkflow(SupportChat)
	w.RegisterActivity(LookUpOrder)
	w.RegisterActivity(Refund)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("The chat is at http://%s\n", listener.Addr())
	return newServer(c, &live).Serve(listener)
}
