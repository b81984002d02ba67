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

const clusterDomain = "cluster.local"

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
func resolve(a *api, name string) (addresses []string, err error) {
	name, ours := strings.CutSuffix(name, ".svc."+clusterDomain+".")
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
