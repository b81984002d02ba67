//go:build kubernetes && linux

package kubernetes

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"trestle/test/must"
)

const (
	clusterDomain = "cluster.local"
	outsideDomain = "example.com"
)

// serveDNS answers for Services, as CoreDNS would, both to pods and to this process.
func serveDNS(t *testing.T, a *api) {
	address := net.JoinHostPort(sandboxAddress, "53")
	conn, err := net.ListenPacket("udp", address)
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { // It ends with conn.
			_ = w.WriteMsg(answer(a, query)) // The asker may have gone.
		}))
	}()
	net.DefaultResolver.PreferGo = true
	net.DefaultResolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

func answer(a *api, query *dns.Msg) *dns.Msg {
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	reply.Authoritative, reply.Compress = true, true
	switch addresses, err := resolve(a, question.Name); {
	case err != nil && !errors.Is(err, errGone):
		reply.Rcode = dns.RcodeServerFailure
	case len(addresses) == 0:
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		for _, address := range addresses {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(address)})
		}
	}
	return reply
}

// resolve takes [HOSTNAME.]SERVICE.NAMESPACE.svc.cluster.local.
// It does without the last two labels too, since this process lacks a pod's search path.
func resolve(a *api, name string) (addresses []string, err error) {
	if strings.HasSuffix(name, "."+outsideDomain+".") {
		return resolveIngress(a, strings.TrimSuffix(name, "."))
	}
	name, ours := strings.CutSuffix(strings.TrimSuffix(name, clusterDomain+"."), ".svc.")
	labels := strings.Split(name, ".")
	if len(labels) == 2 {
		labels = append([]string{""}, labels...)
	}
	if !ours || len(labels) != 3 {
		return nil, nil
	}
	hostname, serviceName, namespace := labels[0], labels[1], labels[2]
	var s service
	if err := a.get("/api/v1/namespaces/"+namespace+"/services/"+serviceName, &s); err != nil {
		return nil, err
	}
	if s.Spec.ClusterIP != "None" && hostname == "" {
		return []string{s.Spec.ClusterIP}, nil
	}
	slices, err := list[endpointSlice](a, "/apis/discovery.k8s.io/v1/namespaces/"+namespace+"/endpointslices?labelSelector=kubernetes.io/service-name="+serviceName)
	for _, slice := range slices {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready && (hostname == "" || hostname == endpoint.Hostname) {
				addresses = append(addresses, endpoint.Addresses...)
			}
		}
	}
	return addresses, err
}

// resolveIngress stands in for a controller that passes TLS through: it gives the address of the host's backend.
func resolveIngress(a *api, host string) ([]string, error) {
	ingresses, err := list[ingress](a, "/apis/networking.k8s.io/v1/ingresses")
	_, parent, _ := strings.Cut(host, ".")
	for _, in := range ingresses {
		for _, rule := range in.Spec.Rules {
			if rule.Host == host || rule.Host == "*."+parent {
				return resolve(a, rule.HTTP.Paths[0].Backend.Service.Name+"."+in.Metadata.Namespace+".svc.")
			}
		}
	}
	return nil, err
}
