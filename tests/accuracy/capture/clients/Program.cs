// Run each job on standard input, and print the error it raises.
using System.Text.Json;

while (Console.ReadLine()?.Split('\t') is [var client, var url, var timeout, var argument])
{
    object caught = new { };
    try { await Call(client, url, TimeSpan.FromMilliseconds(int.Parse(timeout)), argument); }
    catch (Exception error) { caught = new { error = Describe(error), text = error.Message, trace = error.ToString() }; }
    Console.WriteLine(JsonSerializer.Serialize(caught));
}

static async Task<object> Call(string client, string url, TimeSpan timeout, string argument)
{
    using var http = new HttpClient(new SocketsHttpHandler { ConnectTimeout = timeout }) { Timeout = timeout * 2 };
    return (client, argument) switch
    {
        ("httpclient", _) => (await http.PostAsync($"{url}/v2/shipments", new StringContent("{}"))).EnsureSuccessStatusCode(),
        ("json", _) => JsonSerializer.Deserialize<Dictionary<string, int>>(argument),
        (_, "format") => decimal.Parse("twelve"),
        (_, "key") => new Dictionary<string, int>()["currency"],
        (_, "empty") => new List<int>().First(),
        (_, "null") => Environment.GetEnvironmentVariable("REGION").Trim(),
        _ => null,
    };
}

static Dictionary<string, object> Describe(Exception error)
{
    var fields = new Dictionary<string, object> { ["type"] = error.GetType().FullName, ["message"] = error.Message };
    if (error is System.Net.Sockets.SocketException socket) fields["code"] = socket.SocketErrorCode.ToString();
    if (error is HttpRequestException { StatusCode: { } status }) fields["status"] = (int)status;
    if (error.InnerException is { } cause) fields["cause"] = Describe(cause);
    return fields;
}
