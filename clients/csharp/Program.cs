// One match over REST, with no packages: allocate, confirm, release. It needs .NET 8 or later.
//
//     dotnet run -- https://usher-allocator.usher.svc.cluster.local:8443 TLS_DIR NAMESPACE FLEET
//
// With a token in USHER_TOKEN, TLS_DIR needs only ca.crt.
using System.Net;
using System.Net.Http.Json;
using System.Net.Sockets;
using System.Security.Cryptography.X509Certificates;
using System.Text.Json.Nodes;

if (args is not [var url, var tlsDir, var space, var fleet])
{
    Console.Error.WriteLine("Usage: URL TLS_DIR NAMESPACE FLEET");
    return 1;
}

using var http = Connect(url, tlsDir, Environment.GetEnvironmentVariable("USHER_TOKEN"));
var key = Guid.NewGuid().ToString();
try
{
    // The key makes a repeat safe. If this program dies before it confirms, the grant lapses, and the server ends.
    var selector = new { matchLabels = new Dictionary<string, string> { ["agones.dev/fleet"] = fleet } };
    var request = new { @namespace = space, gameServerSelectors = new[] { selector } };
    var server = await Post("/gameserverallocation", request, ("idempotency-key", key), ("usher-confirm-within", "60s"));

    var grant = new { @namespace = space, idempotencyKey = key, gameServerName = (string?)server["gameServerName"] };
    await Post("/v1/confirm", grant);
    Console.WriteLine($"Send the players to {server["address"]}:{server["ports"]?[0]?["port"]}");
    Console.WriteLine((await Post("/v1/release", grant))["outcome"]);
    return 0;
}
catch (Exception error) when (error is HttpRequestException or TaskCanceledException or SocketException)
{
    Console.Error.WriteLine(error.GetBaseException().Message);
    return error is HttpRequestException { StatusCode: HttpStatusCode.TooManyRequests } ? 2 : 1;
}

// Tries five times while the answer is lost, or a replica cannot serve.
async Task<JsonNode> Post(string path, object body, params (string Name, string Value)[] headers)
{
    for (var attempt = 1; ; attempt++)
    {
        using var message = new HttpRequestMessage(HttpMethod.Post, path) { Content = JsonContent.Create(body) };
        foreach (var (name, value) in headers) message.Headers.Add(name, value);
        if (attempt > 1) message.Headers.Add("usher-retry", "true");
        var pause = TimeSpan.FromMilliseconds(50 << attempt);
        try
        {
            using var reply = await http.SendAsync(message);
            var text = await reply.Content.ReadAsStringAsync();
            if (reply.IsSuccessStatusCode) return JsonNode.Parse(text)!;
            pause = reply.Headers.RetryAfter?.Delta ?? pause;
            throw new HttpRequestException(text, null, reply.StatusCode);
        }
        // A connection that is reset as it opens can throw a bare SocketException.
        catch (Exception error) when (attempt < 5 &&
            error is (TaskCanceledException or SocketException or HttpRequestException { StatusCode: null or >= HttpStatusCode.BadGateway }))
        {
            await Task.Delay(pause);
        }
    }
}

static HttpClient Connect(string url, string tlsDir, string? token)
{
    var trust = new X509ChainPolicy { TrustMode = X509ChainTrustMode.CustomRootTrust, RevocationMode = X509RevocationMode.NoCheck };
    trust.CustomTrustStore.ImportFromPemFile(Path.Combine(tlsDir, "ca.crt"));
    // New connections find new Pods.
    var handler = new SocketsHttpHandler { PooledConnectionLifetime = TimeSpan.FromSeconds(30), SslOptions = { CertificateChainPolicy = trust } };
    var http = new HttpClient(handler) { BaseAddress = new Uri(url), Timeout = TimeSpan.FromSeconds(10) };
    if (token is not null) http.DefaultRequestHeaders.Authorization = new("Bearer", token.Trim());
    else
    {
        using var pem = X509Certificate2.CreateFromPemFile(Path.Combine(tlsDir, "tls.crt"), Path.Combine(tlsDir, "tls.key"));
        // Windows cannot use a key that came straight from PEM.
#pragma warning disable SYSLIB0057
        handler.SslOptions.ClientCertificates = [new X509Certificate2(pem.Export(X509ContentType.Pkcs12))];
    }
    return http;
}
