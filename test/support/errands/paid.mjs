export default ({ draft }) => ({
  failures: draft.includes('receipt=') ? [] : [{ rule: 'paid', detail: 'Finish the errand' }],
});
