package rpc_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/servertest"
	"trestle/test/must"
)

func TestReflectionDescribesTheAPIToAnyone(t *testing.T) {
	_, conn := start(t)
	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	must.OK(t, err)
	ask := func(request *reflectionpb.ServerReflectionRequest) (*reflectionpb.ServerReflectionResponse, error) {
		must.OK(t, stream.Send(request))
		return stream.Recv()
	}
	name := tablepb.TableService_ServiceDesc.ServiceName

	reply, err := ask(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	must.OK(t, err)
	if services := reply.GetListServicesResponse().GetService(); !slices.ContainsFunc(services, func(s *reflectionpb.ServiceResponse) bool { return s.Name == name }) {
		t.Errorf("services = %v, want %s among them", services, name)
	}

	reply, err = ask(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name}})
	must.OK(t, err)
	var set descriptorpb.FileDescriptorSet
	for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		must.OK(t, proto.Unmarshal(encoded, file))
		set.File = append(set.File, file)
	}
	files, err := protodesc.NewFiles(&set)
	must.OK(t, err)
	must.OK(t, must.ErrorOf(files.FindDescriptorByName(protoreflect.FullName(name+".Query"))))

	if _, err := ask(&reflectionpb.ServerReflectionRequest{Host: strings.Repeat("x", 5000)}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a large request gave %v, want InvalidArgument", err)
	}
}

func TestHealthFollowsTheNodeAndDoesNotHoldUpItsShutdown(t *testing.T) {
	// This is less than any stream would last by itself.
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	node, err := server.Start(servertest.Local(server.Config{}))
	must.OK(t, err)
	conn := dial(t, node.GRPCAddr())
	health := healthpb.NewHealthClient(conn)
	request := &healthpb.HealthCheckRequest{Service: tablepb.TableService_ServiceDesc.ServiceName}
	expect := func(want healthpb.HealthCheckResponse_ServingStatus) func(*healthpb.HealthCheckResponse, error) {
		return func(got *healthpb.HealthCheckResponse, err error) {
			t.Helper()
			if err != nil || got.Status != want {
				t.Errorf("health = %v, %v; want %v", got, err, want)
			}
		}
	}
	up, down := expect(healthpb.HealthCheckResponse_SERVING), expect(healthpb.HealthCheckResponse_NOT_SERVING)

	// These two never send a request.
	idleReflection, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	must.OK(t, err)
	must.OK(t, must.ErrorOf(conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, healthpb.Health_Check_FullMethodName)))
	watch, err := health.Watch(t.Context(), request)
	must.OK(t, err)
	down(watch.Recv())
	down(health.Check(ctx, request))

	must.OK(t, node.Init(ctx, server.Genesis{Replicas: 1, Ranges: 1, Account: tablepb.DevAccount, Keys: [][]byte{devKey, devKey}}))
	up(watch.Recv())
	up(health.Check(ctx, &healthpb.HealthCheckRequest{}))
	list, err := health.List(ctx, &healthpb.HealthListRequest{})
	up(list.GetStatuses()[request.Service], err)
	if _, err := health.Check(ctx, &healthpb.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown service gave %v, want NotFound", err)
	}

	must.OK(t, node.Shutdown(ctx))
	must.OK(t, ctx.Err())
	down(watch.Recv())
	for _, err := range []error{must.ErrorOf(watch.Recv()), must.ErrorOf(idleReflection.Recv())} {
		if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "shutting down") {
			t.Errorf("a stream ended with %v, want word of the shutdown", err)
		}
	}
}
