package endpoints

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"spillway/forwarder"
	"spillway/internal/dial"
	"spillway/internal/probe"
	"spillway/internal/words"
)

// Survey asks discovery and DNS once, saves nothing, and tries each target side by side.
func (s *Settings) Survey(ctx context.Context, protocol Protocol, try func(forwarder.Target) []probe.Finding) (findings []probe.Finding) {
	p := &pool{Settings: s, protocol: protocol, resolver: newResolver(s.DNSServer, s.Resolve.Std())}
	if s.Discovery != nil {
		p.discovery = newDiscoverer(s, protocol, p.resolver, forwarder.Env{})
		findings = probe.About("discovery", p.discovery.probe(ctx))
	}
	entries, _ := p.entries()
	// A drained endpoint gets no events, so its state is no fault.
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		if e.weight == 0 {
			findings = append(findings, probe.About(e.url.Scheme+"://"+e.url.Host, probe.Skip("its weight is 0"))...)
		}
		return e.weight == 0
	})
	byHost := map[string][]entry{}
	var hosts []string
	for _, e := range entries {
		host := e.url.Hostname()
		if byHost[host] = append(byHost[host], e); len(byHost[host]) == 1 {
			hosts = append(hosts, host)
		}
	}
	p.resolver.names = map[string]*name{}
	// Each host goes on by itself, so that a slow name costs the others no time.
	return append(findings, probe.Each(hosts, func(host string) []probe.Finding {
		if len(p.hosts(byHost[host])) > 0 {
			addresses, err := p.resolver.lookup(ctx, "ip", host)
			if err != nil {
				return probe.About(host, probe.Unreachable(err, "check dns_server, or the system's resolver"))
			}
			p.resolver.set(host, addresses)
		}
		return probe.Each(p.targets(byHost[host]), func(target forwarder.Target) []probe.Finding {
			return probe.About(target.Name, try(target)...)
		})
	})...)
}

func (r *resolver) set(host string, addresses []netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names[host] = &name{addresses: addresses}
}

var discoveryFixes = map[string]string{
	"splunk": "check discovery.manager, its credentials, discovery.tls and discovery.site",
	"dns":    "check discovery.name, discovery.record and dns_server",
	"file":   "check discovery.path and the file's lines",
}

func (d *discoverer) probe(ctx context.Context) probe.Finding {
	members, err := d.find(ctx)
	var unusable error
	d.entries, unusable = d.entriesOf(members)
	if err = cmp.Or(err, unusable); err != nil {
		return probe.Fail(dial.Explain(err), discoveryFixes[d.Type])
	}
	return probe.OK("it names " + words.Count(int64(len(d.entries)), "endpoint"))
}
