// One match with stock Grpc.Net.Client: allocate, confirm, release. It has not been run.
//
//     dotnet run -- dns:///usher-allocator.usher.svc.cluster.local:8443 TLS_DIR NAMESPACE FLEET
using System.Security.Cryptography.X509Certificates;
using Allocation;
using Grpc.Core;
using Grpc.Net.Client;
using Grpc.Net.Client.Configuration;
using Usher.V1;

if (args is not [var target, var tlsDir, var space, var fleet])
{
    Console.Error.WriteLine("Usage: TARGET TLS_DIR NAMESPACE FLEET");
    return 1;
}

// Retrying Allocate is safe only because every call has a key.
var retries = new RetryPolicy
{
    MaxAttempts = 5,
    InitialBackoff = TimeSpan.FromSeconds(0.1),
    MaxBackoff = TimeSpan.FromSeconds(1),
    BackoffMultiplier = 2,
    RetryableStatusCodes = { StatusCode.Unavailable },
};
using var channel = GrpcChannel.ForAddress(target, new GrpcChannelOptions
{
    Credentials = ChannelCredentials.SecureSsl,
    HttpHandler = CreateHandler(tlsDir),
    ServiceConfig = new ServiceConfig
    {
        LoadBalancingConfigs = { new RoundRobinConfig() },
        MethodConfigs = { new MethodConfig { Names = { MethodName.Default }, RetryPolicy = retries } },
    },
});
var allocator = new AllocationService.AllocationServiceClient(channel);
var usher = new Usher.V1.Usher.UsherClient(channel);
var key = Guid.NewGuid().ToString();

// Leave usher-first out if the key may have been sent before, or if a proxy on the way repeats calls.
var headers = new Metadata { { "idempotency-key", key }, { "usher-first", "true" }, { "usher-confirm-within", "60s" } };
var selector = new GameServerSelector { MatchLabels = { { "agones.dev/fleet", fleet } } };
var request = new AllocationRequest { Namespace = space, GameServerSelectors = { selector } };
var server = await allocator.AllocateAsync(request, Patiently().WithHeaders(headers));

// Confirm before any player gets the address. If this program dies first, the grant lapses, and the server ends.
var grant = await usher.ConfirmAsync(new GrantRequest { Namespace = space, IdempotencyKey = key, GameServerName = server.GameServerName }, Patiently());

// Now send the players.
Console.WriteLine($"{server.GameServerName} {server.Address} {server.Ports}");
Console.WriteLine(grant.State);
var release = await usher.ReleaseAsync(new ReleaseRequest { Namespace = space, IdempotencyKey = key, GameServerName = server.GameServerName }, Patiently());
Console.WriteLine(release.Outcome);
return 0;

static CallOptions Patiently() => new CallOptions(deadline: DateTime.UtcNow.AddSeconds(30)).WithWaitForReady();

static SocketsHttpHandler CreateHandler(string tlsDir)
{
    var trust = new X509ChainPolicy
    {
        TrustMode = X509ChainTrustMode.CustomRootTrust,
        RevocationMode = X509RevocationMode.NoCheck,
    };
    trust.CustomTrustStore.ImportFromPemFile(Path.Combine(tlsDir, "ca.crt"));
    var own = X509Certificate2.CreateFromPemFile(Path.Combine(tlsDir, "tls.crt"), Path.Combine(tlsDir, "tls.key"));
    return new SocketsHttpHandler
    {
        SslOptions = { CertificateChainPolicy = trust, ClientCertificates = [own] },
        // Without pings, a frozen Pod keeps its turn.
        KeepAlivePingDelay = TimeSpan.FromSeconds(10),
        KeepAlivePingTimeout = TimeSpan.FromSeconds(5),
    };
}
