package hub

// MemoryBytes holds a hub with every limit below reached at once, and a connection
// from each node. It is the garbage collector's soft limit, and leaves the rest of
// the chart's 640 MiB for bursts of garbage, the program and its sockets.
const MemoryBytes = 480 << 20

// What a hub keeps.
const (
	// MaxNodes is the most nodes that a hub takes heartbeats from.
	MaxNodes = 1 << 13
	maxApps  = 1 << 18
	// maxTallies bounds the applications that are on more than one node.
	maxTallies = 1 << 15
	// maxShares bounds the pairs of application and node.
	maxShares = 48 * MaxNodes
	// maxQueues counts parent queues too. Kubernetes is built for 10,000 namespaces.
	maxQueues = 1 << 14
	// maxNameBytes is for the ids, runtimes, queues and users of all applications.
	maxNameBytes = 32 << 20
	// maxFindingBytes is for the findings of all nodes, and maxNodeFindings keeps one node
	// from taking that for itself.
	maxFindingBytes = 8 << 20
	maxNodeFindings = 256
	// maxFormerAgents is how many of a node's earlier agents are remembered.
	maxFormerAgents = 8
)

// What a hub works on at once.
const (
	heartbeatsInFlight = 256
	// heartbeatDecoders is how many heartbeats are decoded at once.
	heartbeatDecoders = 4
	uploadsInFlight   = 4
	readsInFlight     = 4 // on each route
	// largeReadsInFlight is for a route whose answer holds 10 MiB or more until it is sent.
	largeReadsInFlight = 2

	// The bodies of all requests in flight.
	heartbeatBodyBytes = 24 << 20
	extenderBodyBytes  = maxExtenderBytes + 4<<20
)
