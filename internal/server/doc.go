// Package server serves HTTP for the agent and the hub: limits on connections,
// TLS, and who may use which route. The routes themselves are in other packages.
//
// A request is direct if both ends of its connection are loopback addresses, its Host is
// localhost or such an address, and it has no header of a proxy, such as X-Forwarded-For. That
// keeps out reverse proxies, sidecars and web pages that rebind their name. Set a token to
// keep out the node's own users too, or if a proxy there adds no header and rewrites Host.
//
// --token-file takes the place of --api-token-file only on an agent that sends no heartbeats,
// because every receiver and every other node knows the heartbeats' token. Without TLS a token
// travels in clear.
//
// A web configuration is read again for each request, and its certificate for each connection.
// A mistake in it stops the agent at start, and later makes requests fail. TLS alone is no
// credential.
package server
