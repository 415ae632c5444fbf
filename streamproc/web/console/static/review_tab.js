// Puts this tab's id in the URL of the Review page, which leases its traces to that id.

sessionStorage.tabId ??= crypto.getRandomValues(new Uint32Array(2)).reduce((id, part) => id + part.toString(16), "");
const tabUrl = new URL(location.href);
if (tabUrl.searchParams.get("tab_id") !== sessionStorage.tabId) {
  tabUrl.searchParams.set("tab_id", sessionStorage.tabId);
  location.replace(tabUrl);
}
