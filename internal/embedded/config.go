package embedded

import (
	"net"
	"time"

	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/testing/freeport"
)

// clusterName is stored in the file, so it must never change.
const clusterName = "active"

// servicePorts lists the port of each service that runs. Temporal's own worker
// service is left out: it serves schedules, batch operations and scanners,
// which would only cost start-up time and idle CPU.
type servicePorts map[primitives.ServiceName]int

func choosePorts(frontend int) (servicePorts, error) {
	if frontend == 0 {
		frontend = freeport.MustGetFreePort()
	} else if err := checkFree(frontend); err != nil {
		return nil, err
	}
	return servicePorts{
		primitives.FrontendService: frontend,
		primitives.HistoryService:  freeport.MustGetFreePort(),
		primitives.MatchingService: freeport.MustGetFreePort(),
	}, nil
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", loopbackAddr(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func (p servicePorts) frontend() string { return loopbackAddr(p[primitives.FrontendService]) }

func (p servicePorts) services() []string {
	var names []string
	for name := range p {
		names = append(names, string(name))
	}
	return names
}

// hosts fixes the cluster's membership. With gossip instead, a restart would
// first look for the members that the previous run left in the file.
func (p servicePorts) hosts() map[primitives.ServiceName]static.Hosts {
	hosts := map[primitives.ServiceName]static.Hosts{
		// Temporal wants an address even for a service that does not run.
		primitives.WorkerService: static.SingleLocalHost(p.frontend()),
	}
	for name, port := range p {
		hosts[name] = static.SingleLocalHost(loopbackAddr(port))
	}
	return hosts
}

func staticConfig(sql *config.SQL, ports servicePorts) *config.Config {
	const storeName = "sqlite"
	services := map[string]config.Service{}
	for name, port := range ports {
		services[string(name)] = config.Service{RPC: config.RPC{BindOnIP: loopback, GRPCPort: port}}
	}
	return &config.Config{
		Services:     services,
		PublicClient: config.PublicClient{HostPort: ports.frontend()},
		Persistence: config.Persistence{
			DefaultStore:     storeName,
			VisibilityStore:  storeName,
			NumHistoryShards: 1,
			DataStores:       map[string]config.DataStore{storeName: {SQL: sql}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: ports.frontend()},
			},
		},
	}
}

func dynamicConfig(opts Options) dc.StaticClient {
	settings := dc.StaticClient{
		dc.EnableServerVersionCheck.Key():     false, // it would call Temporal's servers
		dc.EnableActivityEagerExecution.Key(): true,
		dc.EnableEagerWorkflowStart.Key():     true,
		// Otherwise a task may be handed to a worker that has just stopped, and wait for its timeout.
		dc.EnableCancelWorkerPollsOnShutdown.Key(): true,
		// Otherwise a task that a restart has duplicated starts the next attempt before its wait is over.
		dc.EnableActivityRetryStampIncrement.Key(): true,
		// Measuring external payloads races with other readers of an event, and nothing here uses the figure.
		dc.ExternalPayloadsEnabled.Key(): false,
		// A search attribute works as soon as it is registered.
		dc.ForceSearchAttributesCacheRefreshOnRead.Key(): true,
		// Partitions spread load over hosts. On one host they only add forwarding.
		dc.MatchingNumTaskqueueReadPartitions.Key():  1,
		dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// The stock 512 KiB is for one of hundreds of shards. On a miss, starting an activity
		// reads every event of the workflow task that scheduled it, which a fan-out makes quadratic.
		dc.EventsCacheMaxSizeBytes.Key(): 64 << 20,
		// The stock 20 reads a second would delay a task by up to 50 ms.
		dc.TransferProcessorMaxPollRPS.Key(): 500,
	}
	// Rate limits protect tenants from each other, and this server has one.
	const unlimited = 1_000_000
	for _, limit := range []dc.GenericSetting{
		dc.FrontendRPS,
		dc.FrontendMaxNamespaceRPSPerInstance,
		dc.FrontendMaxNamespaceVisibilityRPSPerInstance,
		dc.FrontendMaxConcurrentLongRunningRequestsPerInstance,
		dc.FrontendPersistenceMaxQPS,
		dc.HistoryRPS,
		dc.HistoryPersistenceMaxQPS,
		dc.MatchingRPS,
		dc.MatchingPersistenceMaxQPS,
	} {
		settings[limit.Key()] = unlimited
	}
	if !opts.StockTimers {
		// The shift is how far ahead the timer queue reads. New timers are moved past that
		// point, so none is lost whatever the value. The default of a second reduces reads
		// and covers clock skew in a cluster, which one host does not need.
		settings[dc.TimerProcessorMaxTimeShift.Key()] = 10 * time.Millisecond
		settings[dc.TimerProcessorMaxPollRPS.Key()] = 100
		// The server drops a notification that follows another too closely. If it
		// was the last, a client learns the result only when its poll expires,
		// which on a stock server takes 20 s.
		settings[dc.HistoryLongPollExpirationInterval.Key()] = 2 * time.Second
	}
	return settings
}
